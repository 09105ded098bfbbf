"""Means, sample standard deviations, two-sided t-tests and Holm's correction.

Scores come as an array of configurations × seeds, with NaN where a run has none.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

TESTS = {
    "student": "Student's t-test",
    "welch": "Welch's t-test",
    "paired": "t-test paired by seed",
}
ALPHA = 0.05
# A spread this small beside the scores is rounding, not seed noise.
_ROUNDING = 1e-12


class Summary(NamedTuple):
    n: Indices
    mean: Floats
    #: With n − 1 in the denominator; NaN where n < 2.
    std: Floats


class Tests(NamedTuple):
    """An entry per pair. All but `difference` are NaN where the pair cannot be tested."""

    difference: Floats
    p: Floats
    #: The 95% interval of the difference, not corrected for the number of pairs.
    low: Floats
    high: Floats


def summarise(scores: Floats) -> Summary:
    n = (~np.isnan(scores)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(scores, axis=1) / n
        squares = np.nansum((scores - mean[:, None]) ** 2, axis=1)
        return Summary(n, mean, np.where(n > 1, np.sqrt(squares / (n - 1)), np.nan))


def t_tests(
    scores: Floats, a: Indices, b: Indices, test: str = "student", zero: float = 0.0
) -> Tests:
    """Row `a[i]` against row `b[i]`. Each side needs two seeds, and one side some variance.

    Scores below `zero` stand for 0, so a pair with no others has no variance.
    """
    n, mean, std = summarise(scores)
    difference = mean[a] - mean[b]
    with np.errstate(invalid="ignore", divide="ignore"):
        if test == "paired":
            pairs, paired_difference, spread = summarise(scores[a] - scores[b])
            difference = np.where(pairs > 0, paired_difference, difference)
            error, freedom = spread / np.sqrt(pairs), pairs - 1.0
        elif test == "welch":
            of_a, of_b = std[a] ** 2 / n[a], std[b] ** 2 / n[b]
            error = np.sqrt(of_a + of_b)
            freedom = (of_a + of_b) ** 2 / (of_a**2 / (n[a] - 1) + of_b**2 / (n[b] - 1))
        else:
            freedom = n[a] + n[b] - 2.0
            pooled = ((n[a] - 1) * std[a] ** 2 + (n[b] - 1) * std[b] ** 2) / freedom
            error = np.sqrt(pooled * (1 / n[a] + 1 / n[b]))
        error = np.where(error > _ROUNDING * (abs(mean[a]) + abs(mean[b])), error, np.nan)
        scored = np.asarray((abs(scores) >= zero).any(axis=1))
        error = np.where(scored[a] | scored[b], error, np.nan)
        p = 2 * special.stdtr(freedom, -abs(difference) / error)
        reach = special.stdtrit(freedom, 1 - ALPHA / 2) * error
    return Tests(difference, p, difference - reach, difference + reach)


def holm(p: Floats) -> Floats:
    """Holm's step-down adjustment. The family is the p-values that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    adjusted[order] = np.minimum(1, stepped)
    return adjusted
