import math

import numpy as np
import pytest
from aac.reports.statistics import holm, summarise, t_tests
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

NAN = math.nan


def compare(a, b, test="student"):
    table = np.full((2, max(len(a), len(b))), NAN)
    table[0, : len(a)], table[1, : len(b)] = a, b
    found = t_tests(table, np.array([0]), np.array([1]), test)
    return [float(column[0]) for column in found]


def test_the_standard_deviation_divides_by_n_minus_one():
    n, mean, std = summarise(np.array([[1, 2, 6], [4, NAN, NAN], [NAN, NAN, NAN]]))
    assert n.tolist() == [3, 1, 0]
    np.testing.assert_allclose(mean, [3, 4, NAN])
    np.testing.assert_allclose(std, [7**0.5, NAN, NAN])


def test_students_t_test_on_an_example_worked_by_hand():
    # Two seeds each, both variances 2: the standard error is √(2·(1/2 + 1/2)) and t = -4/√2.
    # With two degrees of freedom p = 1 - |t|/√(t² + 2), and tables give 4.3027 for 95%.
    difference, p, low, high = compare([0, 2], [4, 6])
    assert (difference, p) == pytest.approx((-4, 1 - (8 / 10) ** 0.5))
    assert (low, high) == pytest.approx((-4 - 4.3027 * 2**0.5, -4 + 4.3027 * 2**0.5), abs=1e-3)


@pytest.mark.parametrize(
    ("test", "p"), [("student", 0.0610), ("welch", 0.0630), ("paired", 0.0067)]
)
def test_three_seeds_of_a_realistic_size(test, p):
    assert compare([0.291, 0.297, 0.303], [0.305, 0.309, 0.319], test)[1] == pytest.approx(
        p, abs=5e-5
    )


@given(st.integers(0, 10**6), st.integers(2, 8), st.integers(2, 8))
def test_every_test_equals_scipys(seed, n_a, n_b):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0.4, 0.01, n_a), rng.normal(0.41, 0.03, n_b)
    shared = min(n_a, n_b)
    for test, theirs in {
        "student": stats.ttest_ind(a, b),
        "welch": stats.ttest_ind(a, b, equal_var=False),
        "paired": stats.ttest_rel(a[:shared], b[:shared]),
    }.items():
        assert compare(a, b, test)[1:] == pytest.approx(
            [theirs.pvalue, *theirs.confidence_interval()]
        )


@pytest.mark.parametrize("test", ["student", "welch", "paired"])
@pytest.mark.parametrize(
    ("a", "b"),
    [([0.1], [0.2, 0.3]), ([], [0.2, 0.3]), ([0.1] * 3, [0.7] * 3), ([0, 0], [0, 0])],
    ids=["one seed", "no seed", "no variance", "all zero"],
)
def test_what_cannot_be_tested_has_no_p(test, a, b):
    assert math.isnan(compare(a, b, test)[1])


def test_holm_on_an_example_worked_by_hand():
    # Four testable p in order: 0.01·4, 0.03·3, 0.04·2 raised to the one before, and 0.6·1.
    adjusted = holm(np.array([0.04, NAN, 0.01, 0.6, 0.03]))
    np.testing.assert_allclose(adjusted, [0.09, NAN, 0.04, 0.6, 0.09])
    assert holm(np.array([0.7, 0.8])).tolist() == [1, 1]
