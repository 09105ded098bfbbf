"""Does the proxy loss help a model that weight decay already regularises?

In arXiv 2305.01482 weight decay alone gained more than a similar loss, which then added nothing.
So compare each λ with λ = 0 at the same decay, and not only with the baseline.
"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment({"train.optimizer": "adamw"}),
    grid={"lambda": [0, 0.25, 0.5, 1], "train.weight_decay": [0, 0.1, 0.5, 2]},
    tiny_grid={"lambda": [0, 0.5], "train.weight_decay": [0, 0.5]},
    baseline={"lambda": 0, "train.weight_decay": 0},
)

if __name__ == "__main__":
    sweep.main()
