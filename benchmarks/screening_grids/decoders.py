"""Six learning rates, two encoder widths and two decoders, for ESC-10 at the tiny size."""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment({"train.warmup_epochs": 2, "train.validation_beam": 1}, epochs=12, beam=1),
    grid={
        "lr": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2],
        "encoder.width": [4, 8],
        "decoder": ["transformer", "gru"],
    },
    baseline={"lr": 1e-3, "encoder.width": 8, "decoder": "transformer"},
)

if __name__ == "__main__":
    sweep.main()
