"""The share of sweeps with a false star, for habits of adding seeds until one appears."""

import argparse

import numpy as np

from aac.reports.stats.t_tests import ALPHA, contrast, level_at

HABITS = {
    "3, 5, 10": [range(3), range(5), range(10)],
    "3, 10, 30": [range(3), range(10), range(30)],
    "2, 3, 4 … 20": [range(n) for n in range(2, 21)],
    "three other seeds, ten times": [range(n, n + 3) for n in range(0, 30, 3)],
}
_AT_ONCE = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1_000_000)
    batches, rng = max(1, parser.parse_args().sweeps // _AT_ONCE), np.random.default_rng(0)
    a = np.arange(0, 2 * _AT_ONCE, 2)
    print("| seeds at each look | every look at 0.05 | the j-th at 0.05 / j² | these levels |")
    print("|---|---|---|---|")
    for name, looks in HABITS.items():
        place = range(1, len(looks) + 1)
        rules = np.array(
            [np.full(len(looks), ALPHA), ALPHA / np.square(place), [*map(level_at, place)]]
        )
        shares = np.zeros(len(rules))
        for _ in range(batches):
            scores = rng.normal(0.26, 0.004, (2 * _AT_ONCE, looks[-1].stop))
            p = np.array([contrast(scores[:, seeds], a, a + 1).p() for seeds in looks])
            shares += (p < rules[:, :, None]).any(axis=1).mean(axis=1) / batches
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
