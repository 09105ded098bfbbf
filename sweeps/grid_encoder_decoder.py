"""Which encoder and which decoder?"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(fusion="high"),
    grid={
        "encoder": ["cnn10", "cnn14", "resnet38"],
        "decoder": ["transformer", "gru", "attention_gru", "bert", "gpt2"],
    },
    baseline={"encoder": "cnn10", "decoder": "transformer"},
)

if __name__ == "__main__":
    sweep.main()
