"""False stars, power and cost of `--seed-stages 3 6 9`, by the code that decides for a sweep."""

import argparse
from statistics import fmean
from typing import NamedTuple

import numpy as np

from aac.reports.stats.stages import decide, threshold
from aac.reports.stats.t_tests import contrast, level_at
from aac.store.staging import SIGNIFICANT

STAGES = (3, 6, 9)


class Simulated(NamedTuple):
    #: The share of sweeps with a star.
    starred: float
    #: The mean number of a compared configuration's seeds.
    seeds: float


def simulate(sweeps: int, comparisons: int, gap: float = 0.0, look: int = 1) -> Simulated:
    """Seed noise is normal. `gap`, in its standard deviations, is every row's to the baseline."""
    scores = np.random.default_rng(0).normal(size=(sweeps, 1 + comparisons, STAGES[-1]))
    scores[:, 1:] += gap
    places = np.arange(sweeps * (1 + comparisons)).reshape(sweeps, -1)
    sides = places[:, 1:].ravel(), np.repeat(places[:, 0], comparisons)
    rows = scores.reshape(-1, STAGES[-1])
    p = np.transpose([contrast(rows[:, :seeds], *sides).p() for seeds in STAGES]).tolist()
    bound = threshold(STAGES, level_at(look) / comparisons)
    ends = [decide(dict(zip(STAGES, own, strict=True)).get, STAGES, bound) for own in p]
    stars = np.reshape([why == SIGNIFICANT for _, why in ends], (sweeps, comparisons))
    return Simulated(stars.any(axis=1).mean(), fmean(seeds for seeds, _ in ends))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=200_000)
    count = parser.parse_args().sweeps
    print("| comparisons | true gap | look | c | sweeps with a star | mean seeds of a row |")
    print("|---|---|---|---|---|---|")
    for k, true_gap, at in ((1, 0, 1), (4, 0, 1), (20, 0, 1), (1, 2, 1), (1, 2, 2)):
        (starred, mean), c = simulate(count, k, true_gap, at), threshold(STAGES, level_at(at) / k)
        print(f"| {k} | {true_gap} | {at} | {c:g} | {starred:.1%} | {mean:.1f} |")
