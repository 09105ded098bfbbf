"""Means, standard deviations, two-sided t-tests, their power, and Holm's correction.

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
#: The most that all looks after the first add to the false-positive rate.
_LATER_LOOKS = 0.01
# A spread this small beside the scores is rounding, or BLEU's epsilon, and not seed noise.
_ROUNDING = 1e-9
POWER = 0.8
# Beyond this critical value SciPy's search is slow, and the limit is exact to four digits.
_FAR = 200.0


class Summary(NamedTuple):
    n: Indices
    mean: Floats
    #: With n − 1 in the denominator; NaN where n < 2.
    std: Floats


class Contrasts(NamedTuple):
    """An entry per pair. `error` is NaN where the pair cannot be tested."""

    difference: Floats
    #: The standard error of the difference, and its degrees of freedom.
    error: Floats
    dof: Floats
    #: With n seeds on each side, those two would be `spread` / √n and `dof_per_seed` · (n − 1).
    spread: Floats
    dof_per_seed: Floats

    def p(self) -> Floats:
        return 2 * special.stdtr(self.dof, -abs(self.difference) / self.error)

    def interval(self, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        """The interval of the difference that misses the true one with chance `alpha`."""
        reach = special.stdtrit(self.dof, 1 - alpha / 2) * self.error
        return self.difference - reach, self.difference + reach


def summarise(scores: Floats) -> Summary:
    n = (~np.isnan(scores)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(scores, axis=1) / n
        squares = np.nansum((scores - mean[:, None]) ** 2, axis=1)
        return Summary(n, mean, np.where(n > 1, np.sqrt(squares / (n - 1)), np.nan))


def is_constant(scores: Floats, zero: float = 0.0) -> NDArray[np.bool_]:
    """Whether each row has several seeds that all gave one score, as when the seed is ignored."""
    n, mean, std = summarise(scores)
    return (n > 1) & ((std <= _ROUNDING * abs(mean)) | ~(abs(scores) >= zero).any(axis=1))


def contrast(
    scores: Floats, a: Indices, b: Indices, test: str = "student", zero: float = 0.0
) -> Contrasts:
    """Row `a[i]` against row `b[i]`. Each side needs two seeds, and one side some variance.

    Under every test, a row whose seeds all gave one score counts as one observation from the
    other row's distribution. Scores below `zero` stand for 0.
    """
    n, mean, std = summarise(scores)
    difference, variance = mean[a] - mean[b], std**2
    with np.errstate(invalid="ignore", divide="ignore"):
        if test == "paired":
            shared = scores[:, (~np.isnan(scores)).sum(axis=0) > 1]
            pairs, paired_difference, spread = summarise(shared[a] - shared[b])
            difference = np.where(pairs > 0, paired_difference, difference)
            error, dof, rate = spread / np.sqrt(pairs), pairs - 1.0, np.ones(len(a))
        elif test == "welch":
            of_a, of_b = variance[a] / n[a], variance[b] / n[b]
            error, spread = np.sqrt(of_a + of_b), np.sqrt(variance[a] + variance[b])
            dof = (of_a + of_b) ** 2 / (of_a**2 / (n[a] - 1) + of_b**2 / (n[b] - 1))
            rate = spread**4 / (variance[a] ** 2 + variance[b] ** 2)
        else:
            dof, rate = n[a] + n[b] - 2.0, np.full(len(a), 2.0)
            pooled = ((n[a] - 1) * variance[a] + (n[b] - 1) * variance[b]) / dof
            error, spread = np.sqrt(pooled * (1 / n[a] + 1 / n[b])), np.sqrt(2 * pooled)
        constant = is_constant(scores, zero)
        if (lone := constant[a] | constant[b]).any():
            other = np.where(constant[a], b, a)
            difference = np.where(lone, mean[a] - mean[b], difference)
            error = np.where(lone, std[other] * np.sqrt(1 + 1 / n[other]), error)
            dof = np.where(lone, n[other] - 1, dof)
            spread = np.where(lone, np.nan, spread)  # more seeds of that row would add nothing
        varies = (error > _ROUNDING * (abs(mean[a]) + abs(mean[b]))) & ~(constant[a] & constant[b])
    return Contrasts(difference, np.where(varies, error, np.nan), dof.astype(float), spread, rate)


def holm(p: Floats, untested: int = 0) -> Floats:
    """Holm's step-down adjustment.

    The family is the p-values that are not NaN, and `untested` comparisons that count as p = 1.
    """
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    stepped = np.maximum.accumulate(p[order] * (untested + np.arange(len(order), 0, -1)))
    adjusted[order] = np.minimum(1, stepped)
    return adjusted


def level_at(look: int) -> float:
    """The family-wise significance level at the first, second… look at a sweep's results.

    The levels of all later looks sum to `_LATER_LOOKS`, so the bound holds whichever seeds each
    look has, and however many looks there are.
    """
    return ALPHA if look == 1 else _LATER_LOOKS / (look * (look - 1))


def detectable_gap(contrasts: Contrasts, alpha: float) -> Floats:
    """The smallest true gap that these seeds would detect with 80% power, with the right sign.

    It is by the noncentral t distribution, and takes the observed spread for the true one.
    """
    dof = np.where(np.isnan(contrasts.error), np.nan, contrasts.dof)
    return _noncentrality(dof, alpha) * contrasts.error


def seeds_needed(contrasts: Contrasts, alpha: float) -> Floats:
    """The fewest seeds on each side that would detect the observed gap with 80% power.

    It is infinite where there is no gap.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        effect = abs(contrasts.difference) / contrasts.spread
        effect = np.where(np.isnan(contrasts.error), np.nan, effect)
        # A z-test needs fewer seeds than a t-test, and only a few fewer.
        normal = (special.ndtri(1 - alpha / 2) + special.ndtri(POWER)) / effect
        seeds = np.maximum(2, np.ceil(normal**2))
    short = np.flatnonzero(seeds < 1e6)
    while len(short):
        needed = _noncentrality(contrasts.dof_per_seed[short] * (seeds[short] - 1), alpha)
        short = short[effect[short] * np.sqrt(seeds[short]) < needed]
        seeds[short] += 1
    return seeds


def _noncentrality(dof: Floats, alpha: float) -> Floats:
    """The noncentrality, or gap in standard errors, at which the test has `POWER`."""
    distinct, where = np.unique(dof, return_inverse=True)
    critical = -special.stdtrit(distinct, alpha / 2)
    # Far out, only the noise in the estimated spread matters.
    shift = critical * np.sqrt(special.chdtri(distinct, 1 - POWER) / distinct)
    near = critical < _FAR
    shift[near] = special.nctdtrinc(distinct[near], 1 - POWER, critical[near])
    return shift[where]
