"""SmolLM2 with LoRA on frozen whisper-tiny, shrunk for two cores. Use it with --size tiny."""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(
        {
            "encoder": "hf:openai/whisper-tiny",
            "encoder.stored": True,
            "decoder": "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
            "decoder.stacked_frames": 50,
            "decoder.projector_width": 256,
            "epochs": 8,
            "lr": 1e-3,
            "train.batch_size": 8,
            "train.one_caption": True,
            "train.warmup_epochs": 1,
            "train.label_smoothing": 0,
            "train.validation_beam": 1,
            "train.precision": "auto",
        }
    )
)

if __name__ == "__main__":
    sweep.main()
