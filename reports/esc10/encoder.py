"""Does a frozen pretrained encoder beat a small one that is trained from scratch?"""

from aac import Sweep

sweep = Sweep(
    grid=[{"encoder": "cnn10"}, {"encoder": "hf:openai/whisper-tiny", "encoder.stored": True}],
    labels={
        "CNN10 from scratch": {"encoder": "cnn10"},
        "Whisper-tiny": {"encoder": "hf:openai/whisper-tiny"},
    },
    seed_stages=[4, 8, 12],
)

if __name__ == "__main__":
    sweep.main()
