"""Does any of LHDFF's fusion variants beat the last encoder block alone?"""

from aac import Sweep

sweep = Sweep(
    grid={"fusion": ["high", "low", "fused", "dual"]},
    labels={
        "Last block": {"fusion": "high"},
        "Earlier block": {"fusion": "low"},
        "Fused": {"fusion": "fused"},
        "LHDFF": {"fusion": "dual"},
    },
    seed_stages=[4, 8, 12],
)

if __name__ == "__main__":
    sweep.main()
