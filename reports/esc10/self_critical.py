"""Does self-critical training add to cross-entropy training?"""

from aac import Sweep

sweep = Sweep(
    grid={"train.objective": ["cross_entropy", "self_critical"]},
    labels={
        "Cross-entropy": {"train.objective": "cross_entropy"},
        "Self-critical": {"train.objective": "self_critical"},
    },
    seed_stages=[4, 8, 12],
)

if __name__ == "__main__":
    sweep.main()
