"""The M × λ grid on Clotho, projected from the time that each stage took on a sample."""

from dataclasses import dataclass

from aac.config.settings import Stage1, Train
from benchmarks.workload import HELD_OUT_CLIPS, TRAIN_CLIPS

MS, LAMBDAS, SEEDS = 4, 6, 3
#: At λ = 0, M has no effect.
CELLS, PROXIED, DISTINCT = MS * LAMBDAS, MS * (LAMBDAS - 1), MS * (LAMBDAS - 1) + 1


@dataclass
class Costs:
    """One side's seconds, each for all of Clotho."""

    start: float = 0.0
    #: For each clip: reading and resampling it, and for aac-sweep its spectrogram too.
    sound: float = 0.0
    word2vec: float = 0.0
    stage1_epoch: float = 0.0
    epoch: float = 0.0
    checkpoint: float = 0.0
    #: Captioning 1,045 clips at widths 1, 2 and 3, and scoring them once.
    captioning: tuple[float, float, float] = (0.0, 0.0, 0.0)
    scoring: float = 0.0


def baseline_stages(costs: Costs, cells: int = CELLS) -> dict[str, float]:
    """A process for each cell and seed. Sound and word2vec are prepared once, beforehand."""
    runs = cells * SEEDS
    return {
        "preparation": _sound(costs) + costs.word2vec + runs * costs.start,
        "stage 1": PROXIED * SEEDS * Stage1.epochs * costs.stage1_epoch,
        "training": runs * Train.epochs * (costs.epoch + costs.checkpoint),
        "validation": runs * Train.epochs * (sum(costs.captioning) + 3 * costs.scoring),
        "test": runs * (costs.captioning[2] + costs.scoring),
    }


def product_stages(costs: Costs) -> dict[str, float]:
    """The last stage captions and scores the validation clips again, beside the test clips."""
    runs, judging = DISTINCT * SEEDS, costs.captioning[2] + costs.scoring
    return {
        "preparation": _sound(costs) + runs * costs.word2vec + costs.start,
        "stage 1": MS * SEEDS * Stage1.epochs * costs.stage1_epoch,
        "training": runs * Train.epochs * (costs.epoch + costs.checkpoint),
        "validation": runs * Train.epochs * judging,
        "test": runs * 2 * judging,
    }


def _sound(costs: Costs) -> float:
    return (TRAIN_CLIPS + 2 * HELD_OUT_CLIPS) * costs.sound
