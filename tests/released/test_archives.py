"""What each released format stored still opens, reports and grows, in a folder new to it."""

import json
import os
import re
import shutil
import tarfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from aac import caption
from aac.config.experiment import SPECS
from aac.data.loading import read_corpus
from aac.planning.checks import check_weights_load
from aac.reports.tables import report
from aac.store.layout import FORMAT
from aac.store.steps import Step
from aac.training.checkpoint import load_notes
from tests.end_to_end.shell import NO_DASHBOARD, Shell
from tests.support import mlflow_runs, pretend_edit, quick_job, read_csv, run_aac

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
TABLES = ("summary.csv", "ttest.csv", "baseline.csv", "runs.csv")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def shell(request, tmp_path):
    shell = Shell(tmp_path, java=False)
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return shell


@pytest.fixture
def root(shell):
    return shell.folder


def tables(folder):
    return {name: read_csv(folder / name) for name in TABLES}


def assert_kept(old, new):
    """A later release may add columns, names its code otherwise, and may round otherwise."""
    assert len(old) == len(new) > 0
    for was, now in zip(old, new, strict=True):
        for column in was.keys() - {"about", "code"}:
            if was[column] != now[column]:
                assert float(now[column]) == pytest.approx(float(was[column]), rel=1e-9), column


def markers(root):
    return {path: path.read_bytes() for path in root.glob("runs/**/step.json")}


def test_the_current_format_has_its_archive():
    assert f"format-{FORMAT}.tar.xz" in [path.name for path in ARCHIVES]


def test_it_opens_and_reports_the_same_numbers(root, tmp_path):
    status, printed, _ = run_aac("status", "--root", root)
    assert status == 0 and "grid: finished\n  8 trials: 8 done" in printed
    assert "killed: not running" in printed and "2 trials: 0 done, 0 running, 0 failed" in printed
    assert "search: finished" in printed
    if "replanned" in printed:  # from format 2
        assert "8 of 8 runs done, report in reports/replanned@" in printed

    for name in ("grid", "search"):
        stored = tables(root / "reports" / name)
        shutil.rmtree(root / "reports" / name)
        assert report([name, "--root", str(root)]) == 0
        # Format 1 tested a row whose seeds all gave one score as if it had several observations.
        retested = {row["metric"] for row in stored["summary.csv"] if row["std"] == "0.0"}
        assert "cider_d" not in retested or name == "search"
        for file, rows in tables(root / "reports" / name).items():
            old, new = (
                [row for row in each if "p" not in row or row["metric"] not in retested]
                for each in (stored[file], rows)
            )
            assert_kept(old, new)

    before = markers(root)
    assert run_aac("clean", "--yes", "--root", root)[0] == 0
    assert markers(root) == before


def test_its_reports_refresh_in_place_and_an_edit_to_one_is_not_lost(root):
    folder = root / "reports/grid"
    before = {file.name: file.read_bytes() for file in folder.iterdir() if file.name[0] != "."}
    written = (folder / "report.md").stat().st_mtime
    (folder / "report.md").write_bytes(quick := before["report.md"] + b"edited at once")
    os.utime(folder / "report.md", (written, written + 1))
    (folder / "summary.csv").write_bytes(late := before["summary.csv"] + b"edited days later")
    (folder / "figure-pivot-mine.pdf").write_bytes(b"%PDF of my own")

    assert report(["grid", "--root", str(root), "--x100"]) == 0
    assert "times" in (folder / "tables.tex").read_text() != before["tables.tex"].decode()
    assert before.keys() < {file.name for file in folder.iterdir()}
    assert (folder / "summary.csv").read_bytes() == late
    assert (folder / "figure-pivot-mine.pdf").read_bytes() == b"%PDF of my own"
    assert quick in [file.read_bytes() for file in folder.rglob("report.md")]


def test_its_plan_its_report_and_its_look_outlive_a_new_plan(shell, root):
    old = (root / "reports/grid/tables.tex").read_bytes()
    older = json.loads((root / "runs/format.json").read_text())["format"] < FORMAT
    printed = shell.run("python", "grid.py", "--name", "grid", "--seeds", 0)
    assert printed.count(f"now has storage format {FORMAT}") == older
    (kept,) = root.glob("reports/grid@*/tables.tex")
    assert kept.read_bytes() == old and len(read_csv(root / "reports/grid/runs.csv")) == 4
    assert f"8 of 8 runs done, report in reports/{kept.parent.name}" in shell.run("aac", "status")
    more = shell.run("python", "grid.py", "--name", "grid", "--seeds", 0, 1, 2, "--dry-run")
    assert "this is look 2" in more


def test_a_report_whose_plan_format_1_had_replaced_is_not_replaced(root):
    if json.loads((root / "runs/format.json").read_text())["format"] == 1:
        plan = json.loads((root / "runs/sweeps/killed.json").read_text())
        (root / "runs/sweeps/grid.json").write_text(json.dumps(plan | {"name": "grid"}))
    before, trained = (root / "reports/grid/summary.csv").read_bytes(), markers(root)
    assert report(["grid", "--root", str(root)]) == 0
    assert run_aac("clean", "--yes", "--root", root)[0] == 0
    assert (root / "reports/grid/summary.csv").read_bytes() == before
    assert {path for path in trained if "train" in path.parts} <= markers(root).keys()


def test_its_weights_give_the_stored_captions(root):
    for run in read_csv(root / "reports/grid/runs.csv"):
        (stored,) = (root / run["run_dir"]).glob("decode/*/captions_test.csv")
        made = caption(root / run["run_dir"], root / "corpus/evaluation")
        expected = {row["file_name"]: row["caption_predicted"] for row in read_csv(stored)}
        assert {each.file_name: each.text for each in made} == expected


def test_weights_without_a_check_are_refused_after_an_edit_to_their_model(root, monkeypatch):
    runs = {
        run["config"]: root / run["run_dir"] for run in read_csv(root / "reports/grid/runs.csv")
    }
    pretend_edit(monkeypatch, "decoder gru", "stage train")
    assert caption(runs["lambda=0"], root / "corpus/evaluation")
    checked = load_notes(runs["decoder=gru"] / "weights.safetensors")
    with nullcontext() if checked else pytest.raises(ValueError, match="an edit to decoder gru"):
        caption(runs["decoder=gru"], root / "corpus/evaluation")
    settings = Step("train", runs["decoder=gru"]).require().inputs["settings"]
    settings = {path: value for path, value in settings.items() if path in SPECS}
    child = quick_job(
        root, read_corpus(root / "corpus"), settings | {"train.init": runs["decoder=gru"]}
    )
    with nullcontext() if checked else pytest.raises(ValueError, match="an edit to decoder gru"):
        check_weights_load([child.decoding.training])


def test_its_mlflow_store_is_mended_and_not_duplicated(root):
    before = {name: run.info.run_id for name, run in mlflow_runs(root, "grid").items()}
    assert run_aac("sync", "--root", root)[0] == 0
    after = mlflow_runs(root, "grid")
    assert {name: run.info.run_id for name, run in after.items()} == before
    assert all(run.info.artifact_uri.startswith(root.as_uri()) for run in after.values())
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(root, "killed").values()}


@pytest.mark.parametrize("command", ["status", "sync", "clean --yes"])
def test_a_newer_root_is_refused_and_left_alone(root, command):
    (root / "runs/format.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}
    status, _, errors = run_aac(*command.split(), "--root", root)
    assert status == 2 and f"has format {FORMAT + 1}" in errors and "Upgrade aac-sweep" in errors
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()} == before


def test_a_sweep_and_a_report_refuse_a_newer_root(shell, root):
    (root / "runs/format.json").write_text(json.dumps({"format": FORMAT + 1}))
    assert "Upgrade aac-sweep" in shell.run("python", "grid.py", "--name", "grid", status=2)
    assert "Upgrade aac-sweep" in shell.run("python", "-m", "aac.reports.tables", status=2)


@pytest.mark.slow
def test_it_grows_without_retraining(shell, root):
    done, runs = markers(root), read_csv(root / "reports/grid/runs.csv")
    begun = {path: path.read_text() for path in root.glob("runs/train/*/work/history.json")}
    study = json.loads((root / "runs/searches/search/study.json").read_text())

    with shell.head(NO_DASHBOARD) as head:
        shell.environment["RAY_ADDRESS"] = head.address
        grow = ["--name", "grid", "--seeds", 0, 1, 2, "--max-concurrent", 1]
        printed = shell.run("python", "grid.py", *grow)
        shell.run("python", "killed.py", "--name", "killed", "--seeds", 0)
        shell.run("python", "search.py", "--name", "search", "--trials", 6)

    assert "12 trials: 8 done, 4 to run" in printed
    assert not re.search("stale|edit|different code", printed, re.IGNORECASE)
    trained = {path: marker for path, marker in done.items() if path.parent.parent.name != "score"}
    assert trained.items() <= markers(root).items()
    scores = {(r["config"], r["seed"]): r for r in read_csv(root / "reports/grid/runs.csv")}
    assert len(scores) == 12 and {run["state"] for run in scores.values()} == {"done"}
    assert not any(run["stale"] for run in scores.values())
    assert all(scores[run["config"], run["seed"]]["cider_d"] == run["cider_d"] for run in runs)

    # The stored epochs keep their very durations, so none was run again.
    (killed,) = read_csv(root / "reports/killed/runs.csv")
    assert root / killed["run_dir"] / "work/history.json" in begun
    for path, stored in begun.items():
        now = json.loads((path if path.exists() else path.parents[1] / path.name).read_text())
        assert now[: len(json.loads(stored))] == json.loads(stored)

    trials = json.loads((root / "runs/searches/search/study.json").read_text())["trials"]
    assert len(trials) == 6 and all(trial["scores"] for trial in trials)
    # They differ in their learning rates, so those that an early rung had stopped have finished.
    assert all(len(trial["scores"]) == trial["rungs"][-1] for trial in trials)
    assert [t["settings"] for t in trials[:4]] == [t["settings"] for t in study["trials"]]
