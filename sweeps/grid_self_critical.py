"""What does self-critical training add to the baseline, and does it harm fluency?

Each seed's second stage starts from that seed's cross-entropy run, which is the other row. FER,
the share of captions with a fluency error, needs `aac fetch fense` and is n/a without it.
"""

from aac import Experiment, Sweep

sweep = Sweep(
    base=Experiment(extra_metric="fer"),
    grid={"train.objective": ["cross_entropy", "self_critical"]},
)

if __name__ == "__main__":
    sweep.main()
