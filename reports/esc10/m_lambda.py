"""Does the proxy loss help, and at which M and λ?"""

from aac import Sweep

sweep = Sweep(
    grid={"m": [2, 3, 4, 5], "lambda": [0, 0.1, 0.25, 0.5, 1, 2]},
    baseline={"lambda": 0},
)

if __name__ == "__main__":
    sweep.main()
