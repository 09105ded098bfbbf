"""The run folders, MLflow alone and `runs.csv` alone give the same tables."""

import dataclasses
import secrets
import shutil
import socket

import pytest

from aac import Sweep
from aac.cli.sweep import run_command
from aac.common.errors import InputError
from aac.reports.csv_files import FILES
from aac.reports.sources.runs import mirrored_rows, read_rows
from aac.store.manifest import Quoted
from aac.tracking.backend import Backend
from aac.tracking.encoding import packed, unpacked
from aac.tracking.follower import attach_report
from aac.tracking.reader import MirrorReader
from tests.reports.made_up import report
from tests.support import QUICK_FLAGS, mlflow_runs, quick_plan
from tests.tracking.conftest import GRID
from tests.tracking.stores import mirror


@pytest.fixture
def manifest(root, corpus, monkeypatch):
    """Two seeds done before an edit, one failed or not begun, and a configuration not begun."""
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    plan = quick_plan(root, corpus, {"lambda": [2, *GRID["lambda"]]}, seeds=[1, 0, 5])
    plan.trials[5].training.step.fail("=out of memory;\nit wanted 2 GB")
    rows = [dataclasses.replace(c, kept=["stage decode"]) for c in plan.manifest.configurations]
    planned = dataclasses.replace(
        plan.manifest,
        configurations=rows,
        baseline="lambda=0",
        notes=["A note, with a comma."],
        published=[Quoted("theirs", "", "a paper", {"cider_d": 0.408})],
    )
    planned.save(root)
    return planned


def test_three_sources_give_the_same_tables(root, manifest, tmp_path, capsys):
    mirror(root, manifest)
    printed = report(capsys, "--root", root, "--out", tmp_path / "folders")
    for expected in (
        "2/3",
        "0/3",
        "An edit to stage decode",
        "Failed",
        "theirs (quoted)",
        "n/a: left out",
    ):
        assert expected in printed
    curves = [row.history() for row in read_rows(root, manifest).rows]
    uri = f"sqlite:///{shutil.move(root / 'mlflow.db', tmp_path / 'copy.db')}"
    shutil.rmtree(root)

    others = {
        "mlflow": ["--tracking-uri", uri],
        "csv": ["--from-csv", tmp_path / "folders/runs.csv"],
    }
    for source, flags in others.items():
        theirs = report(capsys, *flags, "--out", tmp_path / source)
        assert theirs.partition("Report: ")[0] == printed.partition("Report: ")[0]
        for name in (*FILES, "report.md", "tables.tex"):
            assert (tmp_path / source / name).read_bytes() == (
                tmp_path / "folders" / name
            ).read_bytes()
    mirrored = [row.history() for row in mirrored_rows(*MirrorReader(uri).sweeps([])).rows]
    losses = [[[e["caption_loss"] for e in run] for run in each] for each in (curves, mirrored)]
    assert losses[0] == losses[1] and sum(map(len, mirrored)) == 4 * 3


def test_several_sweeps_and_a_filter_through_the_command(root, corpus, manifest, capsys):
    quick_plan(root, corpus, {"fusion": ["high"], "beam": [1, 2]}, name="beams").manifest.save(root)
    printed = report(capsys, "study", "beams", "--root", root, "--together", "--where", "lambda=1")
    assert "study: lambda=0 (baseline)" in printed and "beams: beam=2" in printed
    assert (
        "lambda=2" not in printed
        and (root / "reports/study+beams/where+lambda=1/runs.csv").exists()
    )


def test_the_report_is_attached_once_and_a_newer_one_replaces_it(
    root, manifest, capsys, monkeypatch
):
    def attached():
        attach_report(root, manifest, pytest.fail)
        client, run = Backend(root).client(), mlflow_runs(root, "study")["report"].info.run_id
        files = [*client.list_artifacts(run), *client.list_artifacts(run, "tables")]
        return run, {file.path: file.file_size for file in files if not file.is_dir}

    def on_disk():
        folder = root / "reports" / "study"
        files = (file for file in folder.rglob("[!.]*.*") if file.name != "mine.csv")
        return {str(file.relative_to(folder)): file.stat().st_size for file in files}

    with monkeypatch.context() as patch:
        patch.setattr(
            "aac.reports.publish._write_pictures",
            lambda _, folder: (folder / "figure-lambda.pdf").write_text("old"),
        )
        report(capsys, "--root", root)
    (root / "reports" / "study" / "mine.csv").write_text("not for any server")
    first = attached()
    assert first[1] == on_disk() and "figure-lambda.pdf" in first[1] and attached() == first
    report(capsys, "--root", root)
    assert attached()[1] == on_disk() and "figure-lambda.pdf" not in on_disk()
    assert MirrorReader(Backend(root).uri).sweeps(["study"])[0].manifest.notes == manifest.notes


def test_a_sweep_quotes_the_rows_of_its_corpus_and_attaches_its_report(
    root, corpus_folder, capsys, no_java, monkeypatch
):
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    rows = [
        {"system": c, "corpus": c, "source": "a paper", "CIDEr": 0.4}
        for c in ("clotho", "synthetic")
    ]
    flags = ["--data", corpus_folder, "--size", "tiny", "--root", root, "--name", "study"]
    flags = [*map(str, flags), "--seeds", "0", "1", "--gpus-per-trial", "0", *QUICK_FLAGS]
    assert run_command(Sweep(grid=GRID, published=rows), flags) == 0
    printed = capsys.readouterr().out
    assert (
        "4 done, 0 to run" in printed
        and "synthetic (quoted)" in printed
        and "clotho" not in printed
    )
    files = Backend(root).client().list_artifacts(mlflow_runs(root, "study")["report"].info.run_id)
    assert "tables.tex" in [file.path for file in files]
    run_command(Sweep(grid=GRID, published=rows[:1]), [*flags, "--dry-run"])
    assert "Published rows are left out" in capsys.readouterr().out


def test_a_plan_of_many_tags_comes_back_whole_or_not_at_all():
    large, tags = secrets.token_hex(20_000), {"other": "x"}
    tags |= packed("plan", large, tags)
    assert (
        len(tags) > 5 and max(map(len, tags.values())) <= 5000 and unpacked("plan", tags) == large
    )
    assert unpacked("plan", tags | packed("plan", "small", tags)) == "small"
    with pytest.raises(ValueError, match="incomplete"):
        unpacked("plan", tags | {"plan.0002": ""})


def test_a_wrong_address_is_one_message_and_makes_no_database(
    root, manifest, tmp_path, monkeypatch
):
    (tmp_path / "notes.db").write_text("no database")
    for uri, message in {
        f"sqlite:///{tmp_path}/typo.db": "is not an MLflow database",
        f"sqlite:///{tmp_path}/notes.db": "is not an MLflow database",
        "mlflow.db": "names no database or server",
        Backend(root).uri: "holds no sweep",
    }.items():
        with pytest.raises(InputError, match=message):
            MirrorReader(uri).sweeps([])
    assert not (tmp_path / "typo.db").exists()
    attach_report(root, manifest, pytest.fail)
    with pytest.raises(InputError, match="Did you mean 'study'"):
        MirrorReader(Backend(root).uri).sweeps(["stdy"])

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as bound, pytest.raises(InputError, match="cannot be read") as refusal:
        bound.bind(("127.0.0.1", 0))  # holds a port on which nothing listens
        MirrorReader(f"http://me:s3cret@127.0.0.1:{bound.getsockname()[1]}").sweeps([])
    assert "s3cret" not in str(refusal.value)
