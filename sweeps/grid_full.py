"""All six axes: 2,715 configurations at paper size. Look at --dry-run first."""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(fusion="high"),
    grid={
        "encoder": ["cnn10", "cnn14", "resnet38"],
        "decoder": ["transformer", "gru", "attention_gru", "bert", "gpt2"],
        "m": [2, 3, 4, 5],
        "lambda": [0, 0.1, 0.25, 0.5, 1, 2],
        "loss": ["cosine", "mse", "mae"],
        "pooling": ["mean", "max", "mean_max"],
    },
    tiny_grid=[
        {"encoder": "cnn10", "decoder": "transformer", "lambda": 0},
        {
            "encoder": ["cnn10", "cnn14"],
            "decoder": "transformer",
            "m": 4,
            "lambda": 0.5,
            "loss": "cosine",
            "pooling": "mean",
        },
        {
            "encoder": "cnn10",
            "decoder": ["transformer", "gru"],
            "m": 2,
            "lambda": 1,
            "loss": "mse",
            "pooling": "max",
        },
    ],
    baseline={"encoder": "cnn10", "decoder": "transformer", "lambda": 0},
)

if __name__ == "__main__":
    sweep.main()
