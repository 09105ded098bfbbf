"""Four learning rates, three decoder depths and two dropouts, for ESC-10 at the tiny size."""

from aac import Experiment, Sweep

BRIEF = {"train.warmup_epochs": 2, "train.validation_beam": 1, "encoder.width": 4}

sweep = Sweep(
    base=Experiment(BRIEF, epochs=12, beam=1),
    grid={
        "lr": [3e-4, 1.5e-3, 6e-3, 2e-2],
        "decoder.layers": [1, 2, 3],
        "decoder.dropout": [0.05, 0.35],
    },
    baseline={"lr": 1.5e-3, "decoder.layers": 2, "decoder.dropout": 0.05},
)

if __name__ == "__main__":
    sweep.main()
