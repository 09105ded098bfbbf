"""Which of LHDFF's features should the decoders read: high, low, their fusion, or both?"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(encoder="cnn10", decoder="transformer"),
    grid={"fusion": ["high", "low", "fused", "dual"]},
    baseline={"fusion": "high"},
)

if __name__ == "__main__":
    sweep.main()
