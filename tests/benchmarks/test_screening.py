"""The halving, replayed on the stored curves of whole grids."""

import pytest

from benchmarks.screening import GRIDS, replayed


@pytest.mark.parametrize("grid", GRIDS)
def test_a_screening_ends_within_a_deviation_of_the_best_for_a_third_of_the_epochs(grid):
    judged = list(replayed(grid))
    assert len(judged) == 3
    for each in judged:
        assert each.behind <= each.spread and each.share <= 1 / 3, each
