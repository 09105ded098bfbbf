"""The sentences that open a report, and its forest plot.

With 4 degrees of freedom t is 2.776 at 95%, so three seeds a hundredth apart on each side give an
interval of ± 2.776 × 0.01 × √(2/3) = ± 0.0227.
"""

import dataclasses

import pytest

from aac.reports.analysis import Options, analyse
from aac.reports.layout.answer import answer
from aac.reports.layout.differences import forest
from aac.reports.publish import prepare_report, publish_report
from tests.reports.made_up import row, sweep_of


def rows_of(metric="cider_d", **means):
    """Each is a configuration's means on validation and on the test set."""
    return [
        row(name, seed, 0, val={metric: val} if val else {}, test={metric: test + (seed - 1) / 100})
        for name, (val, test) in means.items()
        for seed in range(3)
    ]


def answered(rows, **options):
    return answer(analyse(sweep_of({}, rows), Options(**options)))


def test_it_is_about_the_choice_of_validation_and_not_the_best_on_the_test_set():
    assert answered(rows_of(a=(0.1, 0.3), b=(0.3, 0.29), c=(0.2, 0.5))) == [
        "Validation CIDEr-D chose b from 3 configurations.",
        "On the test set, its CIDEr-D is 0.010 lower than that of the baseline (a); the 95% "
        "interval of the difference is -0.033 to +0.013.",
        "That difference is not significant (p = 0.288), so it may be seed noise.",
    ]


def test_it_says_when_only_the_correction_takes_the_star():
    alone = rows_of(a=(0.1, 0.3), b=(0.3, 0.325))
    assert answered(alone)[2] == "That difference is significant (p = 0.038)."
    assert answered(alone + rows_of(c=(0.2, 0.3)))[2] == (
        "That difference is not significant after the correction (adjusted p = 0.075)."
    )


def test_where_the_baseline_is_chosen_the_runner_up_is_set_against_it():
    said = answered(rows_of(a=(0.4, 0.3), b=(0.2, 0.6), c=(0.3, 0.2)), x100=True)
    assert said[0] == "Validation CIDEr-D chose the baseline (a) from 3 configurations."
    assert "of the runner-up (c) is 10.0 (×100) lower" in said[1] and "-12.3 to -7.7" in said[1]


def test_a_lower_error_rate_is_chosen_and_called_better():
    said = answered(rows_of("fer", a=(0.4, 0.3), b=(0.2, 0.1)))
    assert "chose b" in said[0] and "0.200 lower" in said[1] and "which is better" in said[1]


def test_without_validation_scores_nothing_is_chosen():
    assert answered(rows_of(a=(0, 0.3), b=(0, 0.3), c=(0, 0.5))) == [
        "No configuration was chosen on validation, because the runs have no validation CIDEr-D.",
        "CIDEr-D is significantly higher than the baseline (a) in: c.",
    ]


def test_an_unfinished_sweep_says_among_which_it_chose_and_claims_no_test():
    rows = rows_of(a=(0.1, 0.3), b=(0.3, 0.5), c=(0.2, 0.4))
    said = answered([row("a", 0, None), *rows[1:]])
    assert "chose b from the 2 of 3 configurations that have all their seeds" in said[0]
    assert "interval" not in said[1] and said[2].startswith("That cannot be tested")
    assert answered([row("a", 0, None)]) == ["No run has finished yet, so there is no result."]


def test_the_forest_has_every_difference_that_can_be_compared():
    other = [dataclasses.replace(r, signature="clips:9") for r in rows_of(d=(0.1, 0.9))]
    rows = [
        dataclasses.replace(r, signature="clips:8")
        for r in rows_of(a=(1, 0.3), b=(1, 0.29), c=(1, 0.5))
    ]
    plot = forest(analyse(sweep_of({}, rows + other), Options()))
    assert [(each.name, each.starred) for each in plot.rows] == [("b", False), ("c", True)]
    assert plot.rows[1][1:4] == pytest.approx((0.2, 0.1773, 0.2227), abs=1e-4)
    assert plot.limits[0] < -0.0327 and plot.limits[1] > 0.2227


def test_the_terminal_has_the_answer_and_the_main_table_and_the_rest_on_request(tmp_path, capsys):
    report = prepare_report([sweep_of({}, rows_of(a=(0.1, 0.3), b=(0.3, 0.5)))], Options())
    for whole in (False, True):
        publish_report(report, tmp_path, write=False, whole=whole)
        printed = capsys.readouterr().out
        assert printed.index("chose b") < printed.index("0.500 ± 0.010*")
        assert ("p-values of" in printed) == whole == ("--all" not in printed)
        assert printed.count("synthetic data") == 1 + whole  # the methods stand alone


def test_a_paired_difference_on_other_seeds_than_the_means_says_so():
    ours = [row("b", seed, value) for seed, value in [(0, 0.34), (1, 0.36), (3, 0.21)]]
    rows = [row("a", seed, value) for seed, value in enumerate([0.3, 0.31, 0.51])] + ours
    assert "on the seeds that both have" in answered(rows, test="paired")[1]


def test_it_says_that_a_filter_has_narrowed_the_choice_and_never_gives_a_gap_of_zero():
    sweep = dataclasses.replace(sweep_of({}, rows_of(a=(0.1, 0.3), b=(0.3, 0.3001))), hidden=4)
    said = answer(analyse(sweep, Options()))
    assert "leaving out 4 more" in said[0] and "is less than 0.001 higher" in said[1]
