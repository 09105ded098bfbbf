"""A sweep with `--seed-stages`. Each run is given the score that the test wants."""

import json
import shutil

import pytest
from scipy import stats

from aac import Sweep
from aac.reports import tables
from aac.store.manifest import earlier_plans, stored_manifest
from tests.support import read_csv, run_aac

#: By λ. Their raw p at 2, 3 and 4 seeds, against a threshold of about 0.006, is in each comment.
SCORES = {
    0: [0.30, 0.32, 0.31, 0.30],
    0.1: [0.90, 0.91],  # 0.0004
    0.2: [0.32, 0.305],  # 0.86
    0.3: [0.38, 0.40, 0.39],  # 0.03, 0.0006
}
GRID = {"lambda": list(SCORES), "m": 2}
FLAGS = ("--seed-stages", 2, 3, 4)


@pytest.fixture
def scripted(monkeypatch):
    """Each run is trained and scored, and then has its test CIDEr-D replaced."""
    from aac.stages import score

    real, write, current = score._score, score.write_json, []

    def scoring(job, *rest):
        current[:] = [job]
        return real(job, *rest)

    def writing(path, summary):
        training = current[0].decoding.training
        wanted = SCORES[training.experiment.proxy.weight][training.seed]
        summary["scores"]["test"]["cider_d"] = wanted
        write(path, summary)

    monkeypatch.setattr(score, "_score", scoring)
    monkeypatch.setattr(score, "write_json", writing)


def seeds_of(root):
    return [len(each.runs) for each in stored_manifest(root, "study").configurations]


@pytest.mark.usefixtures("scripted")
def test_only_open_comparisons_get_seeds_and_a_stopped_sweep_resumes(
    mirrored_study, before_epoch, tmp_path
):
    study, begun = mirrored_study, []
    planned = study.run(GRID, *FLAGS, "--dry-run")
    assert "At least 8 trials (24 epochs) to run" in planned
    assert "at most 16 trials (48 epochs)" in planned

    def hook(experiment, seed, epoch):
        begun.extend([(experiment.proxy.weight, seed)] * (epoch == 1))
        if len(begun) == 10 and epoch == 1:
            raise KeyboardInterrupt

    before_epoch(hook)
    study.run(GRID, *FLAGS, status=130)
    assert list((study.root / "runs" / "looks").iterdir())  # it has printed decisions
    assert "1 open comparison may get more seeds" in run_aac("status", "--root", study.root)[1]
    run = study.run(GRID, *FLAGS)
    assert begun[8:] == [(0, 2), (0.3, 2), (0.3, 2)]
    assert "lambda=0.3 stops at 3 seeds: significant" in run
    assert seeds_of(study.root) == [3, 2, 2, 3]
    assert not earlier_plans(study.root, "study")
    assert "reported before" not in run

    report = study.root / "reports" / "study"
    rows = [row for row in read_csv(report / "baseline.csv") if row["metric"] == "cider_d"]
    assert [row["stopped"] for row in rows] == ["significant", "no sign of a gap", "significant"]
    for row, scores in zip(rows, list(SCORES.values())[1:], strict=True):
        expected = stats.ttest_ind(scores, SCORES[0][: len(scores)]).pvalue
        assert float(row["p"]) == pytest.approx(expected)
        assert (float(row["p_adjusted"]) < 0.05) == (row["stopped"] == "significant")

    sources = {
        "csv": ["--from-csv", report / "runs.csv"],
        "mlflow": ["--tracking-uri", f"sqlite:///{study.root}/mlflow.db"],
    }
    for name, source in sources.items():
        assert tables.report([*map(str, source), "--out", str(tmp_path / name)]) == 0
        for file in ("baseline.csv", "ttest.csv", "report.md"):
            (again,) = (tmp_path / name).rglob(file)
            assert again.read_text() == (report / file).read_text(), (name, file)


@pytest.mark.usefixtures("scripted")
def test_stages_after_a_report_are_a_further_look_and_reuse_its_runs(study):
    grid = GRID | {"lambda": [0, 0.1]}
    study.run(grid)
    printed = study.run(Sweep(grid=grid, seed_stages=[2, 4]))
    assert "4 trials: 4 done, 0 to run" in printed
    assert "look 2 is tested at 0.005" in printed
    looks = [json.loads(path.read_text()) for path in (study.root / "runs/looks").iterdir()]
    assert {len(row["seeds"]) for look in looks for row in look["tested"].values()} == {2, 4}
    # The same design again is the same look, and the flag turns the file's stages off.
    assert "look 3" not in study.run(Sweep(grid=grid, seed_stages=[2, 4]))
    assert "in stages" not in study.run(
        Sweep(grid=grid, seed_stages=[2, 4]), "--seed-stages", "none"
    )


@pytest.mark.usefixtures("scripted")
def test_the_baseline_begins_no_stage_for_a_cancelled_row(study, before_epoch):
    grid, begun = GRID | {"lambda": [0, 0.3]}, []

    def hook(experiment, seed, epoch):
        begun.extend([(experiment.proxy.weight, seed)] * (epoch == 1))
        if len(begun) == 5 and epoch == 1:
            raise KeyboardInterrupt

    before_epoch(hook)
    study.run(grid, *FLAGS, status=130)
    cancel = ("cancel", "study", "lambda=0.3", "--root", study.root)
    assert run_aac(*cancel)[0] == 0
    study.run(grid, *FLAGS)
    assert (begun[5:], seeds_of(study.root)) == ([], [2, 3])
    # The two seeds that both rows have would give p = 0.03.
    report = study.root / "reports" / "study"
    assert {row["p"] for row in read_csv(report / "baseline.csv")} == {""}
    assert {row["p"] for row in read_csv(report / "ttest.csv")} <= {""}

    assert run_aac(*cancel, "--undo")[0] == 0
    study.run(grid, *FLAGS)
    assert begun[5:] == [(0, 2), (0.3, 2)]


@pytest.mark.usefixtures("scripted")
def test_an_open_row_can_be_cancelled_while_it_waits_for_the_baseline(study, before_epoch):
    grid, begun = GRID | {"lambda": [0, 0.3]}, []
    study.run(grid, *FLAGS, name="earlier")
    plan = stored_manifest(study.root, "earlier")
    shutil.rmtree(plan.configurations[0].runs[2].steps(study.root)[0].folder)

    def hook(experiment, seed, epoch):
        begun.append((experiment.proxy.weight, seed))
        raise KeyboardInterrupt

    before_epoch(hook)
    study.run(grid, *FLAGS, status=130)
    assert begun == [(0, 2)]
    status, printed, _ = run_aac("cancel", "study", "lambda=0.3", "--root", study.root)
    assert status == 0 and "gets no more seeds" in printed
    status, _, errors = run_aac("cancel", "earlier", "lambda=0.3", "--root", study.root)
    assert status == 2 and "nothing is left to cancel" in errors


def test_rows_that_cannot_be_compared_get_no_more_seeds(study):
    printed = study.run(
        {"train.tokens": ["words", "characters"]}, *FLAGS, "--stage-metric", "BLEU-1"
    )
    assert "train.tokens=characters stops at 2 seeds: not testable" in printed


@pytest.mark.parametrize(
    ("grid", "flags", "message"),
    [
        (GRID, ["--seed-stages", 3], "two stages or more"),
        (GRID, ["--seed-stages", 6, 3], "must increase"),
        (GRID, ["--seed-stages", 1, 3], "at least 2"),
        (GRID, [*FLAGS, "--ensemble"], "Leave --ensemble out"),
        (GRID, [*FLAGS, "--screen"], "needs its comparisons beforehand"),
        (GRID, [*FLAGS, "--stage-metric", "meteor"], "cannot be decided by METEOR"),
        (GRID, [*FLAGS, "--stage-metric", "cidre_d"], "cider_d"),
        (GRID, ["--stage-metric", "cider_d"], "Add --seed-stages"),
        ({"lambda": 0}, FLAGS, "has no comparison"),
    ],
)
def test_what_cannot_be_staged_is_refused(study, grid, flags, message):
    assert message in study.run(grid, *flags, status=2)
    assert not (study.root / "runs" / "sweeps").exists()
