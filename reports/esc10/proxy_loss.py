"""Does the proxy loss help, and does weight decay alone help as much?"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment({"train.optimizer": "adamw"}),
    grid={"lambda": [0, 0.5], "train.weight_decay": [0, 2]},
    labels={
        "Neither": {"lambda": 0, "train.weight_decay": 0},
        "Weight decay": {"lambda": 0, "train.weight_decay": 2},
        "Proxy loss": {"lambda": 0.5, "train.weight_decay": 0},
        "Both": {"lambda": 0.5, "train.weight_decay": 2},
    },
    seed_stages=[4, 8, 12],
)

if __name__ == "__main__":
    sweep.main()
