"""Seeds in stages: the threshold that allows for every stage, and when a comparison stops."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from aac.metrics.bleu import BLEU_ZERO
from aac.reports.stats.t_tests import Contrasts, Floats, Indices, contrast, summarise
from aac.store.staging import LAST, NO_SIGN, SIGNIFICANT, UNTESTABLE

#: A comparison stops without a star at this p or above.
FUTILE = 0.5
_DRAWS, _ROUNDS = 20_000, 3


def threshold(stages: Sequence[int], level: float, simulated: bool = True) -> float:
    """The p below which a comparison with no true gap falls, at any stage, with chance `level`.

    The simulation is of Student's test. Any other gets an equal share of the level for each stage.
    It is rounded down to three digits, so that the printed threshold is the one that is used.
    """
    exact = _quantile(tuple(stages), level) if simulated else level / len(stages)
    digits = 2 - math.floor(math.log10(exact))
    return float(f"{math.floor(exact * 10**digits + 1e-9)}e{-digits}")


def decide(
    p_at: Callable[[int], float | None], stages: Sequence[int], bound: float
) -> tuple[int, str | None]:
    """How many seeds a comparison has reached, and why it has stopped, if it has.

    `p_at` gives its p at the first so many seeds, or None while a score is lacking.
    """
    for seeds in stages:
        if (p := p_at(seeds)) is None:
            return seeds, None
        if math.isnan(p):
            return seeds, UNTESTABLE
        if p < bound:
            return seeds, SIGNIFICANT
        if p >= FUTILE and seeds < stages[-1]:
            return seeds, NO_SIGN
    return stages[-1], LAST


def student_p(own: Sequence[float], baseline: Sequence[float], metric: str) -> float:
    """As the report computes it."""
    scores, (a, b) = np.array([own, baseline], dtype=float), np.array([[0], [1]])
    return float(contrast(scores, a, b, zero=zero_of(metric)).p()[0])


def zero_of(metric: str) -> float:
    """The score below which the metric stands for 0."""
    return BLEU_ZERO if metric.startswith("bleu_") else 0.0


def staged_contrast(
    scores: Floats, planned: NDArray[np.bool_], a: Indices, b: Indices, test: str, zero: float
) -> Contrasts:
    """Each pair on the last stage that both have reached. `planned` marks each row's seeds.

    A pair that lacks a score at one of those seeds is not tested.
    """
    places = planned.cumsum(axis=1)
    shared = np.minimum(places[a, -1], places[b, -1])
    found = np.empty((len(Contrasts._fields), len(a)))
    for count in np.unique(shared):
        pairs, first = shared == count, np.where(places <= count, scores, np.nan)
        own, whole = contrast(first, a[pairs], b[pairs], test, zero), summarise(first).n == count
        error = np.where(whole[a[pairs]] & whole[b[pairs]], own.error, np.nan)
        found[:, pairs] = own._replace(error=error)
    return Contrasts(*found)


@cache
def _quantile(stages: tuple[int, ...], level: float) -> float:
    """Plain draws would seldom reach a small level, so each is made to cross at one stage.

    The chance of any crossing is then c times the sum, over the stages, of the mean of one over a
    draw's number of crossings (Owen, Maximov and Chertkov, 2019). That sum hardly changes with c.
    """
    # NumPy promises that this generator's stream never changes.
    random = np.random.RandomState(0)
    noise, tail = random.standard_normal((2, stages[-1], _DRAWS)), 1 - random.rand(_DRAWS)
    bound = level / len(stages)
    for _ in range(_ROUNDS):
        draws = (_with_p(noise, count, bound * tail) for count in stages)
        bound = level / sum(np.mean(1 / _crossings(each, stages, bound)) for each in draws)
    return float(bound)


def _with_p(noise: Floats, count: int, p: Floats) -> Floats:
    """The draws, with their first `count` seeds scaled so that the test gives `p` there."""
    first, dof = noise[:, :count], 2 * count - 2
    means = first.mean(axis=1, keepdims=True)
    squares = ((first - means) ** 2).sum(axis=(0, 1))
    # The sum of squares about the common mean is independent of t, and so stays as it was drawn.
    total = squares + count / 2 * (means[0, 0] - means[1, 0]) ** 2
    within = total / (1 + special.stdtrit(dof, p / 2) ** 2 / dof)
    half_gap = np.sqrt((total - within) / (2 * count)) * np.array([1, -1])[:, None, None]
    moved = means.mean(axis=0) + half_gap + (first - means) * np.sqrt(within / squares)
    return np.concatenate([moved, noise[:, count:]], axis=1)


def _crossings(scores: Floats, stages: Sequence[int], bound: float) -> Floats:
    found = np.zeros(_DRAWS)
    for count in stages:
        means, variances = scores[:, :count].mean(axis=1), scores[:, :count].var(axis=1, ddof=1)
        t = abs(means[0] - means[1]) / np.sqrt(variances.sum(axis=0) / count)
        found += t > -special.stdtrit(2 * count - 2, bound / 2)
    return np.maximum(found, 1)
