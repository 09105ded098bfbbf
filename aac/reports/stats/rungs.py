"""How well a search's early scores predicted its final ones, among the trials that finished."""

import math
from itertools import combinations, groupby
from typing import NamedTuple

from aac.store.study import Study

#: Two trials always correlate perfectly, one way or the other.
LEAST_TRIALS = 3


class Prediction(NamedTuple):
    #: The epochs at which trials were judged there.
    epochs: list[int]
    trials: int
    #: Spearman's, over all paces. NaN where the trials are too few, or one score is constant.
    correlation: float
    #: The pairs with one pace and no tie that kept their order, and all such pairs.
    kept: int
    pairs: int


def predictions(study: Study) -> list[Prediction]:
    """One for each rung before the end."""
    from scipy.stats import spearmanr  # slow to load, and only searches need it

    found: list[Prediction] = []
    finished = sorted((t for t in study.trials if t.finished), key=lambda trial: trial.pace)
    for rung in range(len(finished[0].rungs) - 1 if finished else 0):
        trials = [t for t in finished if t.rungs[rung] < t.rungs[rung + 1]]
        scores = [(t.pace, t.merit(rung), t.scores[-1]) for t in trials]
        if not scores:
            continue
        _, early, final = zip(*scores, strict=True)
        varies = len(scores) >= LEAST_TRIALS and min(len(set(early)), len(set(final))) > 1
        rivals = (combinations(own, 2) for _, own in groupby(scores, key=lambda each: each[0]))
        signs = [(a[1] - b[1]) * (a[2] - b[2]) for pairs in rivals for a, b in pairs]
        found.append(
            Prediction(
                sorted({trial.rungs[rung] for trial in trials}),
                len(trials),
                float(spearmanr(early, final).statistic) if varies else math.nan,
                sum(sign > 0 for sign in signs),
                sum(sign != 0 for sign in signs),
            )
        )
    return found
