"""Hyperparameter importance: how much of the trials' rank variance each setting explains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aac.config.fields import Value
from aac.config.pace import sets_pace
from aac.store.study import Dimension, Study

#: The most bins that a range is cut into, and the fewest trials in a bin.
MOST_PARTS, LEAST_PER_PART = 4, 3


class Importance(NamedTuple):
    key: str
    #: The number of trials on which the setting had an effect.
    trials: int
    #: Kruskal and Wallis's η², which is corrected for chance. NaN where the trials are too few.
    share: float = math.nan
    p: float = math.nan


def importances(study: Study) -> list[Importance]:
    """The greatest first. A trial that diverged comes last in the order."""
    judged = [t for t in study.trials if t.diverged or (t.scores and not t.failure)]
    places = {each: place for place, each in enumerate(sorted({t.standing for t in judged}))}
    found = []
    for key, dimension in study.terms.space.items():
        # How far a stopped trial came says nothing of its pace, which all its rivals shared.
        counted = (t for t in judged if t.finished or t.diverged or not sets_pace(key))
        trials = [trial for trial in counted if key in trial.settings]
        parts = _parts(dimension, [trial.settings[key] for trial in trials])
        groups: dict[object, list[int]] = {}
        for part, trial in zip(parts, trials, strict=True):
            groups.setdefault(part, []).append(places[trial.standing])
        found.append(_importance(key, list(groups.values())))
    return sorted(found, key=lambda each: 1 if math.isnan(each.share) else -each.share)


def _parts(dimension: Dimension, values: Sequence[Value]) -> Sequence[object]:
    """Each value's bin: the value itself, or its quantile if there are too many numbers."""
    most = len(values) // LEAST_PER_PART
    most = most if dimension.choices else min(most, MOST_PARTS)
    if len(set(values)) <= most or most < 2 or isinstance(values[0], str | bool):
        return values
    edges = np.quantile(np.array(values), np.linspace(0, 1, min(most, MOST_PARTS) + 1)[1:-1])
    return np.searchsorted(edges, np.array(values)).tolist()


def _importance(key: str, groups: Sequence[Sequence[int]]) -> Importance:
    from scipy.stats import kruskal  # slow to load, and only searches need it

    n, k = sum(map(len, groups)), len(groups)
    if k < 2 or n < LEAST_PER_PART * k or len({place for each in groups for place in each}) < 2:
        return Importance(key, n)
    h, p = kruskal(*groups)
    return Importance(key, n, max(0.0, float(h - k + 1) / (n - k)), float(p))
