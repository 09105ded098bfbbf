"""Which distance to the proxy, and which pooling of the decoder's states?"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(encoder="cnn10", decoder="transformer", m=4),
    grid={
        "lambda": [0, 0.5],
        "loss": ["cosine", "mse", "mae"],
        "pooling": ["mean", "max", "mean_max"],
    },
    baseline={"lambda": 0},
)

if __name__ == "__main__":
    sweep.main()
