"""Does the proxy loss help, and at which M and λ?"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(encoder="cnn10", decoder="transformer"),
    grid={"m": [2, 3, 4, 5], "lambda": [0, 0.1, 0.25, 0.5, 1, 2]},
    tiny_grid={"m": [2, 4], "lambda": [0, 0.25, 1]},
    baseline={"lambda": 0},
)

if __name__ == "__main__":
    sweep.main()
