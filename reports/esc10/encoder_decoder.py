"""Which encoder and which decoder? Whisper is pretrained and frozen; the others start afresh."""

from aac import Sweep

DECODERS = ["transformer", "gru", "attention_gru", "bert", "gpt2"]

sweep = Sweep(
    grid=[
        {"encoder": ["cnn10", "cnn14", "resnet38"], "decoder": DECODERS},
        {"encoder": "hf:openai/whisper-tiny", "decoder": DECODERS, "encoder.stored": True},
    ],
    baseline={"encoder": "cnn10", "decoder": "transformer"},
)

if __name__ == "__main__":
    sweep.main()
