"""Three learning rates, two batch sizes, two fusions and two smoothings, for ESC-10 when tiny."""

from aac import Experiment, Sweep

BRIEF = {"train.warmup_epochs": 2, "train.validation_beam": 1, "encoder.width": 4}

sweep = Sweep(
    base=Experiment(BRIEF, epochs=12, beam=1),
    grid={
        "lr": [5e-4, 3e-3, 2e-2],
        "train.batch_size": [8, 32],
        "fusion": ["high", "low"],
        "train.label_smoothing": [0, 0.2],
    },
    baseline={"lr": 5e-4, "train.batch_size": 32, "fusion": "high", "train.label_smoothing": 0.2},
)

if __name__ == "__main__":
    sweep.main()
