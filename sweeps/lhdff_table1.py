"""The systems of Table I in LHDFF (arXiv 2210.05037), under that paper's protocol.

Validation is merged into training, so each run keeps its last epoch and no row is chosen as best.
"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment({"frontend.preset": "lhdff", "train.merge_validation": True}),
    grid={"preset": ["baseline", "cl4ac", "at_cnn10", "pre_bert", "lhdff_fused", "lhdff"]},
    tiny_grid={"frontend.preset": "coarse"},
    baseline={"preset": "baseline"},
)

if __name__ == "__main__":
    sweep.main()
