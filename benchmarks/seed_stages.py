"""False stars, power and cost of `--seed-stages 3 6 9`, by the code that decides for a sweep."""

import argparse
from statistics import fmean
from typing import NamedTuple

import numpy as np

from aac.reports.stats.stages import decide, threshold
from aac.reports.stats.t_tests import ALPHA, contrast
from aac.store.staging import SIGNIFICANT

STAGES = (3, 6, 9)


class Simulated(NamedTuple):
    #: The share of sweeps with a star.
    starred: float
    #: The mean number of a compared configuration's seeds.
    seeds: float


def simulate(sweeps: int, comparisons: int, gap: float = 0.0, seed: int = 0) -> Simulated:
    """Seed noise is normal. `gap`, in its standard deviations, is every row's to the baseline."""
    scores = np.random.default_rng(seed).normal(size=(sweeps, 1 + comparisons, STAGES[-1]))
    scores[:, 1:] += gap
    places = np.arange(sweeps * (1 + comparisons)).reshape(sweeps, -1)
    sides = places[:, 1:].ravel(), np.repeat(places[:, 0], comparisons)
    rows = scores.reshape(-1, STAGES[-1])
    p = np.transpose([contrast(rows[:, :seeds], *sides).p() for seeds in STAGES]).tolist()
    bound = threshold(STAGES, ALPHA / comparisons)
    ends = [decide(dict(zip(STAGES, own, strict=True)).get, STAGES, bound) for own in p]
    stars = np.reshape([why == SIGNIFICANT for _, why in ends], (sweeps, comparisons))
    return Simulated(stars.any(axis=1).mean(), fmean(seeds for seeds, _ in ends))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=200_000)
    count = parser.parse_args().sweeps
    for k, true_gap in ((1, 0), (4, 0), (20, 0), (1, 1), (1, 2), (1, 3)):
        starred, mean_seeds = simulate(count, k, true_gap)
        print(
            f"{k:2} comparisons, threshold {threshold(STAGES, ALPHA / k):g}, gap {true_gap}: "
            f"a star in {starred:.2%} of sweeps, {mean_seeds:.2f} seeds"
        )
