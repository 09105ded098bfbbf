"""Four learning rates, three decoder widths and two fusions, for the built-in synthetic corpus."""

from aac import Experiment, Sweep

BRIEF = {"train.warmup_epochs": 2, "train.validation_beam": 1, "encoder.width": 4}

sweep = Sweep(
    base=Experiment(BRIEF, epochs=12, beam=1),
    grid={"lr": [5e-4, 2e-3, 8e-3, 3e-2], "decoder.width": [16, 32, 64], "fusion": ["high", "low"]},
    baseline={"lr": 5e-4, "decoder.width": 64, "fusion": "high"},
)

if __name__ == "__main__":
    sweep.main()
