"""Which M, λ, loss, pooling and learning rate? Search on one seed, then confirm on three others."""

from aac import Experiment, Range, Search

search = Search(
    base=Experiment(encoder="cnn10", decoder="transformer"),
    space={
        "m": Range(2, 5),
        "lambda": [0, 0.1, 0.25, 0.5, 1, 2],
        "loss": ["cosine", "mse", "mae"],
        "pooling": ["mean", "max", "mean_max"],
        "lr": Range(1e-4, 1e-2, log=True),
    },
    baseline={"lambda": 0},
    metric="val_cider_d",
    trials=24,
)

if __name__ == "__main__":
    search.main()
