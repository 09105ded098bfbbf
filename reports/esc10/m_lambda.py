"""Does the proxy loss help, and at which M and λ?"""

from aac import Sweep

sweep = Sweep(
    grid={"m": [2, 4], "lambda": [0, 0.1, 0.5, 2]},
    baseline={"lambda": 0},
)

if __name__ == "__main__":
    sweep.main()
