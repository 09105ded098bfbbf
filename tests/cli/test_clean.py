import io
import shutil

import pytest

from aac.store.drivers import driving
from tests.support import quick_plan, run_aac


def files_under(root):
    return {path for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def narrowed(half_done, corpus):
    """The sweep has run again without seed 1. Returns that seed's folders."""
    quick_plan(half_done.root, corpus, {"m": 2, "lambda": 1}, [0]).manifest.save(half_done.root)
    training = half_done.trials[1].training
    return training.step.folder, training.proxy.step.folder


def test_all_that_a_sweep_refers_to_stays(half_done):
    before = files_under(half_done.root)
    assert run_aac("clean", "--yes", "--root", half_done.root)[1].startswith("Nothing to remove")
    assert files_under(half_done.root) == before


@pytest.mark.parametrize(("answer", "removes"), [("y\n", True), ("\n", False), ("", False)])
def test_it_lists_and_asks_and_removes_nothing_else(
    half_done, narrowed, monkeypatch, answer, removes
):
    root = half_done.root
    (root / "runs/train/my notes").mkdir()
    (root / "runs/train/my notes/todo.txt").touch()
    before = files_under(root)
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    status, out, _ = run_aac("clean", "--root", root)
    assert status == 0 and all(str(folder.relative_to(root)) in out for folder in narrowed)
    listed = {file for folder in narrowed for file in before if folder in file.parents}
    assert listed and before - files_under(root) == (listed if removes else set())


def test_forgetting_a_sweep_keeps_what_another_shares(half_done, corpus):
    root, grid = half_done.root, {"m": 2, "lambda": 1}
    quick_plan(root, corpus, grid, [0], name="other").manifest.save(root)
    assert run_aac("clean", "--forget", "study", "--yes", "--root", root)[0] == 0
    assert [bool(trial.due) for trial in quick_plan(root, corpus, grid).trials] == [False, True]
    assert run_aac("status", "--root", root)[1].startswith("other: finished")


def test_a_run_that_a_sweep_starts_from_stays(half_done, narrowed, corpus):
    root = half_done.root
    grid = {"m": 2, "lambda": 0, "train.init": str(narrowed[0])}
    quick_plan(root, corpus, grid, name="onward").manifest.save(root)
    run_aac("clean", "--yes", "--root", root)
    assert [folder.exists() for folder in narrowed] == [True, False]


@pytest.mark.parametrize("doubt", ["is running", "is damaged", "no sweep", "has format 2"])
def test_in_doubt_it_removes_nothing(half_done, narrowed, doubt):
    root = half_done.root
    if doubt == "is damaged":
        (root / "runs/sweeps/other.json").write_text('{"na')
    elif doubt == "no sweep":
        shutil.rmtree(root / "runs/sweeps")
    elif doubt == "has format 2":
        (root / "runs/format.json").write_text('{"format": 2}')
    with driving(root if doubt == "is running" else root.parent, "study", 1):
        status, _, errors = run_aac("clean", "--yes", "--root", root)
    assert status == 2 and doubt in errors and all(folder.exists() for folder in narrowed)
