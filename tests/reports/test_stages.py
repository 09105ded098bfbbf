"""Seeds in stages: the threshold, the decisions and the report. SciPy gives the expected values."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from aac.reports.analysis import Options, analyse
from aac.reports.layout.comparisons import baseline_table, verdict
from aac.reports.sources.selection import joined
from aac.reports.stats.stages import decide, threshold
from aac.store.staging import Staging
from benchmarks.seed_stages import simulate
from tests.reports.made_up import analysis_of, sweep_of

STAGES = [3, 6, 9]
SCORES = {
    "base": [0.300, 0.310, 0.305, 0.298, 0.312, 0.303, 0.402, 0.401, 0.404],
    "early": [0.350, 0.356, 0.352],
    "later": [0.311, 0.322, 0.316, 0.318, 0.325, 0.313],
}
STOPS = {"early": "significant", "later": "significant"}


def staged(**changes):
    staging = Staging(STAGES, list(range(9)), "cider_d", STOPS)
    return dataclasses.replace(sweep_of(SCORES), staging=staging, **changes)


@pytest.mark.parametrize(("stages", "level"), [(STAGES, 0.05), (STAGES, 0.0125), ([2, 5], 0.05)])
def test_the_threshold_is_the_quantile_of_the_smallest_p_in_plain_draws(stages, level):
    a, b = np.random.default_rng(1).normal(size=(2, 300_000, stages[-1]))
    smallest = np.min([stats.ttest_ind(a[:, :n], b[:, :n], axis=1).pvalue for n in stages], axis=0)
    error = np.sqrt(level / len(smallest))
    assert (smallest < threshold(stages, level)).mean() == pytest.approx(level, abs=3 * error)


def test_a_level_that_no_plain_draw_would_reach_lies_between_its_bounds():
    assert 1e-8 <= threshold(STAGES, 3e-8) < 1.5e-8
    assert threshold(STAGES, 0.03, simulated=False) == 0.01


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        ({3: 0.019}, (3, "significant")),
        ({3: 0.02}, (6, None)),
        ({3: 0.5}, (3, "no sign of a gap")),
        ({3: 0.49, 6: 0.1, 9: 0.7}, (9, "last stage")),
        ({3: 0.49, 6: 0.1, 9: 0.001}, (9, "significant")),
        ({3: float("nan")}, (3, "not testable")),
        ({6: 0.001}, (3, None)),
    ],
)
def test_decisions(p, expected):
    assert decide(p.get, STAGES, 0.02) == expected


@pytest.mark.parametrize(("comparisons", "sweeps"), [(1, 100_000), (4, 20_000), (20, 10_000)])
def test_a_false_star_is_in_at_most_one_sweep_in_twenty(comparisons, sweeps):
    assert 0.03 < simulate(sweeps, comparisons).starred <= 0.05


def test_a_gap_of_two_deviations_is_found_nine_times_in_ten_with_six_seeds():
    starred, seeds = simulate(20_000, 1, gap=2)
    assert starred >= 0.90
    assert seeds <= 6


@pytest.mark.parametrize("test", ["student", "welch"])
def test_each_pair_is_tested_on_the_seeds_that_both_have(test):
    analysis = analyse(staged(), Options(test=test))
    bound = threshold(STAGES, 0.025) if test == "student" else 0.00833
    family, power = analysis.against_baseline["cider_d"], analysis.power("cider_d")
    for place, (name, n) in enumerate({"early": 3, "later": 6}.items()):
        found = stats.ttest_ind(SCORES[name], SCORES["base"][:n], equal_var=test == "student")
        assert family.p[place] == pytest.approx(found.pvalue)
        assert family.p_adjusted[place] == pytest.approx(found.pvalue * 0.05 / bound)
        interval = power.low[place], power.high[place]
        assert interval == pytest.approx(tuple(found.confidence_interval(1 - bound)))
    between = stats.ttest_ind(SCORES["early"], SCORES["later"][:3], equal_var=test == "student")
    assert analysis.pairs("cider_d").p[2] == pytest.approx(between.pvalue)


def test_the_table_has_n_the_reason_and_the_threshold():
    table = baseline_table(analyse(staged(), Options()))
    bound = threshold(STAGES, 0.025)
    assert [(row[1].text, row[-1].text) for row in table.rows] == [
        ("3", "significant"),
        ("6", "significant"),
    ]
    assert table.header[3] == f"{100 - 100 * bound:g}% interval"
    assert f"a star needs a raw p < {bound:g}" in " ".join(table.notes)


def test_hidden_rows_and_earlier_looks_lower_the_threshold():
    analysis = analyse(staged(hidden=2, earlier_looks=[[0, 1, 2]]), Options())
    assert analysis.power("cider_d").alpha == threshold(STAGES, 0.005 / 4)


def test_a_table_of_several_sweeps_allows_for_every_size_that_a_pair_could_have():
    other = sweep_of({"five": [0.31, 0.32, 0.33, 0.30, 0.35]}, name="other")
    (together,) = joined([[staged()], [other]])
    analysis = analyse(together, Options())
    assert analysis.power("cider_d").alpha == 0.00416  # 0.05 over 3 comparisons and 4 sizes
    assert [row[-1].text for row in baseline_table(analysis).rows] == [*STOPS.values(), "–"]


def test_stages_are_suggested_where_three_seeds_leave_a_comparison_open():
    base = [0.291, 0.297, 0.303]

    def suggests(scores):
        return "--seed-stages 3 6 9" in " ".join(verdict(analysis_of({"a": base, "b": scores})))

    assert suggests([0.305, 0.309, 0.319])
    assert not suggests([0.401, 0.402, 0.406])
    assert not suggests([0.292, 0.296, 0.304])


def test_a_seed_that_the_baseline_lacks_holds_only_the_pairs_that_need_it():
    sweep = staged()
    failed = dataclasses.replace(sweep.rows[4], state="failed", test={}, val={})
    rows = [*sweep.rows[:4], failed, *sweep.rows[5:]]
    analysis = analyse(dataclasses.replace(sweep, rows=rows), Options())
    assert analysis.starred("cider_d") == {1}
    assert "Not testable against the baseline: 1 configuration." in verdict(analysis)
