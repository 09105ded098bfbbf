"""Seeds that are added after a report are a further look, wherever the report is made from."""

import re
import shutil
from dataclasses import asdict, replace

import pytest

from aac.reports.sources.runs import read_blocks
from aac.reports.tables import report
from aac.store.looks import with_looks
from aac.store.manifest import manifest_from
from tests.reports.made_up import stored_plan
from tests.support import quick_plan, read_csv, run_in_process
from tests.sweep.conftest import GRID


def price(folder):
    """With one comparison Holm changes nothing, so this is the adjustment for looks alone."""
    rows = [row for row in read_csv(folder / "baseline.csv") if row["p"]]
    return [
        factor
        for factor in (1, 2, 10, 30)
        if rows
        and all(
            float(row["p_adjusted"]) == pytest.approx(min(1, factor * float(row["p"])))
            for row in rows
        )
    ]


def test_each_new_set_of_seeds_is_a_look_and_none_counts_twice(study):
    folder = study.root / "reports/study"
    study.run("--seeds", 0)  # nothing can be tested, so it is no look
    assert "look" not in study.run("--seeds", 0, 1).replace("a further look", "")
    assert price(folder) == [1]
    for _ in range(2):
        printed = study.run()
        assert "reported before, at 2 seeds" in printed and "look 2 is tested at 0.005" in printed
        assert 10 in price(folder) and 1 not in price(folder)
    assert "at 2 seeds and 3 seeds" in study.run("--seeds", 1, 2) and 30 in price(folder)
    study.run("--seeds", 1, 0)
    assert price(folder) == [1]


def test_another_name_does_not_make_a_first_look_and_other_configurations_do(study):
    study.run("--seeds", 0, 1)
    assert "look 2 is tested" in study.run(name="renamed")
    assert "look 2" not in study.run("--set", "epochs=4", "--dry-run")


def test_a_row_that_is_dropped_after_a_report_still_counts(study, corpus):
    wide = [{"fusion": ["high", "low"]}, {"fusion": "low", "beam": 1}]
    for trial in quick_plan(study.root, corpus, wide, [0, 1, 2]).trials:
        run_in_process(trial.job)
    study.run(grid=wide)
    assert "no longer has: 1." in study.run()
    assert min(price(study.root / "reports/study")) == 2  # from p = 0.5 on, larger ones fit too
    study.run(name="another-question")
    assert price(study.root / "reports/another-question") == [1]


def test_a_row_gets_no_star_by_leaving_its_failed_seeds_out(study, corpus):
    trial = quick_plan(study.root, corpus, GRID, [1]).trials[1]
    shutil.rmtree(trial.training.step.folder)
    study.run(status=130)
    trial.training.step.folder.mkdir()
    trial.training.step.fail("FloatingPointError: the loss is NaN")
    study.run("--seeds", 0, 2, name="scores-the-others")
    assert report(["study", "--root", str(study.root)]) == 0

    for name in ("study", "renamed"):
        printed = study.run("--seeds", 0, 2, name=name)
        assert re.search(r"fusion=low +2/3 ", printed) and not price(study.root / "reports" / name)
    run_in_process(trial.job)
    assert "2/3" not in study.run("--seeds", 0, 2) and price(study.root / "reports/study")


def test_pairs_that_meet_only_in_a_joint_table_have_looks_too(study):
    for seeds, expected in (([0, 1], 1), ([0, 1, 2], 10), ([0, 1], 1)):
        for name in ("high", "low"):
            study.run("--seeds", *seeds, "--set", f"fusion={name}", name=name)
        assert report(["high", "low", "--together", "--root", str(study.root)]) == 0
        found = price(study.root / "reports/high+low")
        assert expected in found and (1 in found) == (expected == 1)


def test_a_new_rows_looks_count_where_the_others_had_these_seeds_first(study, corpus):
    wide = [GRID, {"fusion": "low", "beam": 1}]
    for trial in quick_plan(study.root, corpus, wide, [0, 1, 2]).trials:
        run_in_process(trial.job)
    study.run()
    study.run("--seeds", 0, 1, grid=wide)
    assert "look 2 is tested" in study.run(grid=wide)


def test_every_source_gives_the_same_stars(mirrored_study, tmp_path):
    root = mirrored_study.root
    mirrored_study.run("--seeds", 0, 1)
    mirrored_study.run()
    sources = {
        "folders": ["--root", root],
        "file": ["--from-csv", root / "reports/study/runs.csv"],
        "mlflow": ["--tracking-uri", f"sqlite:///{root}/mlflow.db"],
    }
    for name, flags in sources.items():
        assert report([*map(str, flags), "--out", str(tmp_path / name)]) == 0
        for file in ("baseline.csv", "ttest.csv", "report.md"):
            assert (tmp_path / name / file).read_text() == (
                root / "reports/study" / file
            ).read_text()
        assert 10 in price(tmp_path / name) and 1 not in price(tmp_path / name)


A, B, C = ([0.3 + gap + seed**2 / 500 for seed in range(4)] for gap in (0, 0.02, 0.03))
ONE = {"a x": {"a": A}, "a y": {"a": B}}
ON_B = {"b x": {"b": A}, "b y": {"b": C}}


def looked(root, scores, seeds):
    """Report the plan. By test set, its number of earlier looks and of rows that were dropped."""
    plan = stored_plan(root, scores, seeds=seeds)
    assert report(["--root", str(root)]) == 0
    mirrored = manifest_from(asdict(with_looks(root, plan)), root)
    found = {each.corpus: (len(each.earlier_looks), each.dropped) for each in mirrored.blocks}
    blocks = read_blocks(root, plan)
    assert found == {each.test_set: (len(each.earlier_looks), each.hidden) for each in blocks}
    return found


def test_each_test_set_has_its_own_looks(tmp_path, no_pictures):
    tested_on = {"a x": {"a": A, "c": A}, "a y": {"a": B, "c": C}}
    assert looked(tmp_path, ONE, 2) == {"a": (0, 0)}
    assert looked(tmp_path, tested_on, 2) == {"a": (0, 0), "c": (0, 0)}
    assert looked(tmp_path, tested_on, 3) == {"a": (1, 0), "c": (1, 0)}
    # A second corpus renames every row.
    assert looked(tmp_path, tested_on | ON_B, 3) == {"a": (1, 0), "c": (1, 0), "b": (0, 0)}
    wider = ONE | ON_B | {"b z": {"b": B}}
    assert looked(tmp_path, wider, 4) == {"a": (2, 0), "b": (1, 0)}
    assert looked(tmp_path, ONE | ON_B, 4) == {"a": (2, 0), "b": (1, 1)}


def test_a_chain_is_the_same_row_at_other_seeds(tmp_path, no_pictures):
    chains = {"b → a": {"a": A}, "c → a": {"a": B}}
    looked(tmp_path, chains, 2)
    plan = stored_plan(tmp_path, chains, seeds=4)
    later = [replace(each, runs=each.runs[2:]) for each in plan.configurations]
    assert with_looks(tmp_path, replace(plan, configurations=later)).earlier_looks == [[0, 1]]
