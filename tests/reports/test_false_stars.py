"""Habits and accidents that would print a star where there is no difference."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

from aac.reports.analysis import Options, analyse
from aac.reports.stats.t_tests import contrast, level_at
from tests.reports.made_up import report, sweep_of
from tests.support import read_csv

pytestmark = pytest.mark.usefixtures("no_pictures")

BASE = [0.212, 0.218, 0.224, 0.216, 0.220]


@pytest.fixture
def reported(tmp_path, capsys):
    """What is printed for these rows, and the lines of baseline.csv by configuration."""

    def run(rows, *flags, header="config,seed,cider"):
        lines = [",".join(map(str, row)) for row in rows]
        (tmp_path / "results.csv").write_text("\n".join([header, *lines]))
        out = tmp_path / "out"
        printed = report(capsys, "--from-csv", tmp_path / "results.csv", "--out", out, *flags)
        return printed, {line["a"]: line for line in read_csv(out / "baseline.csv")}

    return run


def seeds(config, scores):
    return [(config, seed, score) for seed, score in enumerate(scores)]


@pytest.mark.parametrize("test", ["student", "welch", "paired"])
@pytest.mark.parametrize("lost", ["failed", "pending", "empty", "no row"])
@pytest.mark.parametrize("side", ["risky", "base"])
def test_a_row_that_lost_seeds_shows_its_mean_and_gets_no_star(reported, lost, test, side):
    rows = seeds("base", BASE) + seeds("risky", [0.262, "", "", 0.258, ""])
    header = "config,seed,cider"
    if lost in ("failed", "pending"):
        rows, header = [(*row, "done" if row[2] else lost) for row in rows], f"{header},state"
    rows = [row for row in rows if row[2] or lost != "no row"]
    baseline = "base" if side == "risky" else "risky"
    printed, against = reported(rows, "--test", test, "--baseline", baseline, header=header)
    assert "2/5  0.260 ± 0.003\n" in printed and "*" not in printed
    assert "significantly" not in printed and "risky (2/5)" in printed
    assert against[side]["p"] == against[side]["p_adjusted"] == against[side]["ci_low"] == ""


@pytest.mark.parametrize(
    "rows",
    [
        {"base": [0, 1, 2, 4], "risky": [1, 3]},
        {"base": range(5), "risky": [1, 3], "other": [1, 3]},
        {"base": range(5), "risky": [0, 1]},
        {"base": range(5), "risky": [0, 1, 2], "other": range(5)},
    ],
)
def test_seeds_without_a_row_count_as_lost(reported, rows):
    scores = [(c, s, BASE[s] + (c == "risky") / 20) for c, own in rows.items() for s in own]
    printed, against = reported(scores)
    assert "significantly" not in printed and against["risky"]["p"] == ""


def test_fewer_seeds_by_design_are_tested(reported):
    ours = [0.262, 0.258, 0.251]
    printed, against = reported(seeds("base", BASE) + seeds("ours", ours))
    assert float(against["ours"]["p"]) == pytest.approx(stats.ttest_ind(ours, BASE).pvalue)
    assert "significantly higher" in printed


def test_rows_that_wait_or_are_filtered_out_still_count_in_the_correction(reported):
    near = [0.2225, 0.2285, 0.2245, 0.2205, 0.2265]
    p = stats.ttest_ind(near, BASE).pvalue
    assert 0.025 < p < 0.05
    rows = seeds("m=1", BASE) + seeds("m=2", near)
    assert "significantly" in reported(rows)[0]
    for other, flags in (([0.2, "", "", "", ""], []), (BASE[::-1], ["--where", "m=2"])):
        printed, against = reported(rows + seeds("m=3", other), *flags)
        assert float(against["m=2"]["p_adjusted"]) == pytest.approx(2 * p)
        assert "significantly" not in printed and "over 3 pairs" in printed


@pytest.mark.parametrize("test", ["student", "welch", "paired"])
def test_a_row_whose_seeds_agree_is_one_observation(reported, test):
    rows = seeds("base", BASE[:3]) + seeds("ours", [0.231] * 3) + seeds("zero", [0] * 3)
    printed, against = reported(rows, "--test", test)
    # The baseline's mean is 0.218 and its deviation 0.006. With two degrees of freedom,
    # p = 1 − |t| / √(t² + 2).
    for name, gap in (("ours", 0.013), ("zero", 0.218)):
        t = gap / (0.006 * math.sqrt(4 / 3))
        assert float(against[name]["p"]) == pytest.approx(1 - t / math.sqrt(t**2 + 2))
        assert against[name]["seeds_needed"] == ""
    assert "0.231 ± 0.000*" not in printed and "0.000 ± 0.000*" in printed
    assert "same score in: ours; zero. Such a row counts as one observation" in printed


@pytest.mark.parametrize("test", ["student", "welch", "paired"])
def test_an_ignored_seed_gives_a_false_star_one_time_in_twenty(test):
    scores = np.random.default_rng(0).normal(0.26, 0.004, (80_000, 3))
    scores[::2] = scores[::2, :1]
    a = np.arange(0, len(scores), 2)
    assert np.mean(stats.ttest_ind(scores[a, :1], scores[a + 1], axis=1).pvalue < 0.05) < 0.053
    for sides in ((a, a + 1), (a + 1, a)):
        assert np.mean(contrast(scores, *sides, test).p() < 0.05) == pytest.approx(0.05, abs=0.003)


HABITS = {
    "3, 5, 10": [range(3), range(5), range(10)],
    "3, 10, 30": [range(3), range(10), range(30)],
    "one more each time": [range(n) for n in range(2, 16)],
    "three others each time": [range(n, n + 3) for n in range(0, 18, 3)],
}


@pytest.mark.parametrize("comparisons", [1, 4])
@pytest.mark.parametrize("habit", HABITS)
def test_no_habit_of_adding_seeds_gives_false_stars_in_more_than_six_percent(habit, comparisons):
    sweeps, looks = 60_000 // comparisons, HABITS[habit]
    scores = np.random.default_rng(0).normal(
        0.26, 0.004, (sweeps * (comparisons + 1), looks[-1].stop)
    )
    rows = np.arange(len(scores)).reshape(sweeps, -1)
    a, b = rows[:, 1:].ravel(), np.repeat(rows[:, 0], comparisons)
    # Holm gives some star exactly when the smallest p is below the level over the comparisons.
    least = [contrast(scores[:, each], a, b).p().reshape(sweeps, -1).min(axis=1) for each in looks]
    adjusted = comparisons * np.array(least)
    levels = np.array([level_at(look + 1) for look in range(len(looks))])
    assert (adjusted < 0.05).any(axis=0).mean() > 0.10
    assert 0.04 < (adjusted < levels[:, None]).any(axis=0).mean() < 0.06


def test_the_levels_of_all_looks_sum_to_six_percent():
    assert level_at(1) == 0.05 and 0.0599 < sum(map(level_at, range(1, 1000))) < 0.06


@pytest.mark.parametrize(("looks", "level"), [(0, 0.05), (1, 0.005), (2, 0.01 / 6)])
def test_the_reports_stars_follow_the_level_of_its_look(looks, level):
    for gap in np.linspace(0.004, 0.02, 40):
        ours = [score + gap for score in BASE]
        sweep = dataclasses.replace(sweep_of({"a": BASE, "b": ours}), earlier_looks=[[0]] * looks)
        starred = analyse(sweep, Options()).starred("cider_d")
        assert bool(starred) == (stats.ttest_ind(BASE, ours).pvalue < level)
