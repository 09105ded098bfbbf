"""`--force` runs finished steps again, keeps the old results meanwhile, and resumes."""

from aac.config.runtime import Runtime
from aac.metrics.meteor import Meteor
from aac.reports.tables import report
from tests.support import prepare, quick_job, quick_plan, read_csv, run_in_process
from tests.sweep.conftest import GRID


def times(root, pattern):
    return {path: path.stat().st_mtime_ns for path in root.glob(f"runs/{pattern}/step.json")}


def test_forced_scoring_runs_each_time_that_it_is_asked_for_and_trains_nothing(study):
    study.run("--seeds", 0)
    assert "--force score" in study.run("--seeds", 0, "--redo", "score")
    decoded = times(study.root, "train/*/decode/*")
    for _ in range(2):
        before = times(study.root, "train/*/decode/*/score/*")
        assert "2 trials: 0 done, 2 to run" in study.run("--seeds", 0, "--force", "score")
        after = times(study.root, "train/*/decode/*/score/*")
        assert len(after) == 2 and all(after[path] > time for path, time in before.items())
    assert times(study.root, "train/*/decode/*") == decoded
    assert "2 trials: 2 done" in study.run("--seeds", 0)


def test_a_dry_run_shows_all_that_is_made_from_a_forced_stage_and_forces_nothing(study):
    study.run("--seeds", 0)
    for stage, steps in {
        "features": "3 features, 2 train, 2 decode, 2 score",
        "proxy": "none",
        "decode": "2 decode, 2 score",
    }.items():
        assert f"Steps to run: {steps}" in study.run("--seeds", 0, "--force", stage, "--dry-run")
    assert "2 trials: 2 done" in study.run("--seeds", 0)


def test_a_stopped_force_continues_and_no_table_mixes_old_and_new(study, corpus):
    root = study.root
    study.run("--seeds", 0)
    scores = read_csv(root / "reports/study/summary.csv")
    study.run("--seeds", 0, "--force", "train", status=130)
    first, second = quick_plan(root, corpus, GRID, [0]).trials
    run_in_process(first.job, Meteor())
    for flags in (["--force", "train"], []):
        printed = study.run("--seeds", 0, *flags, "--dry-run")
        assert "has 3 steps left, which will run" in printed and " 1 train, 1 decode" in printed
    assert " 1 train, 1 decode, 5 score" in study.run("--dry-run")  # the other seeds are not forced

    assert report(["--root", str(root)]) == 0
    assert [run["state"] for run in read_csv(root / "reports/study/runs.csv")] == [
        "done",
        "pending",
    ]
    (earlier,) = root.glob("reports/study@*/summary.csv")
    assert read_csv(earlier) == scores

    run_in_process(second.job)
    study.run("--seeds", 0)
    assert read_csv(root / "reports/study/summary.csv") == scores
    assert "which will run now" not in study.run("--seeds", 0)


def test_a_force_that_is_given_up_leaves_the_old_results(study):
    study.run("--seeds", 0)
    before = times(study.root, "**")
    study.run("--seeds", 0, "--force", "features", status=130)
    assert "2 trials: 2 done" in study.run("--seeds", 0, "--force", "none")
    assert times(study.root, "**") == before and not list(study.root.rglob("forced.txt"))


def test_a_forced_training_does_not_continue_from_an_older_checkpoint(study, corpus):
    training = prepare(quick_job(study.root, corpus, {"fusion": "high"}, seed=7))
    training.run(Runtime(), until=1)
    study.run("--seeds", 7, status=130)
    assert list(training.step.work.glob("*.safetensors"))
    study.run("--seeds", 7, "--force", "train", status=130)
    assert not list(training.step.work.glob("*.safetensors"))
