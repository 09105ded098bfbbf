"""The halving, replayed on the stored curves of whole grids."""

import pytest

from benchmarks.screening import replayed


@pytest.mark.parametrize(
    ("grid", "near"), [("decoders", 3), ("batches", 2), ("widths", 3), ("depths", 3)]
)
def test_how_many_seeds_end_within_a_deviation_of_the_best_for_a_third_of_the_epochs(grid, near):
    judged = list(replayed(grid))
    assert sum(each.behind <= each.spread for each in judged) >= near
    assert max(each.share for each in judged) <= 1 / 3
