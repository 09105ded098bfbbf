import shutil

import pytest

from aac import Sweep
from aac.tracking.backend import Backend
from tests.support import QUICK_FLAGS, quick_plan, run_in_process
from tests.sweep.several import Bench, write_corpus

GRID = {"fusion": ["high", "low"]}


@pytest.fixture(scope="session")
def trained_root(tmp_path_factory, corpus):
    """`GRID` at three seeds, trained and decoded. No sweep has run there."""
    root = tmp_path_factory.mktemp("trained")
    for trial in quick_plan(root, corpus, GRID, [0, 1, 2]).trials:
        run_in_process(trial.job)
    Backend(root).client().search_experiments()  # creating the database is slow, so do it once
    return root


class Study:
    """A sweep file's command on a copy of `trained_root`. It is stopped where it needs Ray."""

    def __init__(self, root, data, capsys):
        self.root, self._data, self._capsys = root, data, capsys

    def run(self, *flags, grid=GRID, name="study", data=None, status=0):
        words = ["--root", self.root, "--data", data or self._data, "--size", "tiny", *flags]
        words += ["--gpus-per-trial", 0, *(["--name", name] if name else [])]
        given = {str(word).partition("=")[0] for word in flags}
        for setting in QUICK_FLAGS[1::2]:
            words += [] if setting.partition("=")[0] in given else ["--set", setting]
        with pytest.raises(SystemExit) as stop:
            Sweep(grid=grid).main(list(map(str, words)))
        printed = "".join(self._capsys.readouterr())
        assert stop.value.code == status, printed
        return printed


@pytest.fixture
def mirrored_study(
    trained_root, tmp_path, corpus_folder, capsys, monkeypatch, no_java, no_pictures
):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("aac.execution.ray.cluster.Cluster._start", interrupt)
    monkeypatch.setattr("sys.argv", ["study.py"])
    return Study(shutil.copytree(trained_root, tmp_path / "root"), corpus_folder, capsys)


@pytest.fixture
def study(mirrored_study, monkeypatch):
    """Without MLflow, which would take most of each command's time."""
    monkeypatch.setattr("aac.tracking.follower.Follower._follow", lambda _: None)
    monkeypatch.setattr("aac.cli.sweep.attach_report", lambda *_: False)
    return mirrored_study


@pytest.fixture(scope="session")
def three_corpora(tmp_path_factory):
    home = tmp_path_factory.mktemp("corpora")
    words = {"a": "alpha", "b": "beta", "c": "gamma"}
    return {
        name: write_corpus(home / word, seed, word, train=14 if name == "b" else 8)
        for seed, (name, word) in enumerate(words.items(), start=10)
    }


@pytest.fixture
def mirrored_bench(three_corpora, tmp_path, capsys, monkeypatch, no_java, no_pictures):
    """Sweeps on the corpora a, b and c, without figures."""
    monkeypatch.setattr("sys.argv", ["study.py"])
    return Bench(tmp_path / "root", three_corpora, capsys)


@pytest.fixture
def bench(mirrored_bench, monkeypatch):
    """Without MLflow too."""
    monkeypatch.setattr("aac.tracking.follower.Follower._follow", lambda _: None)
    monkeypatch.setattr("aac.tracking.follower.Follower.start", lambda self: self._thread.start())
    monkeypatch.setattr("aac.cli.sweep.attach_report", lambda *_: False)
    return mirrored_bench
