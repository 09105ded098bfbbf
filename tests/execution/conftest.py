import shutil
from pathlib import Path

import pytest

from aac import Sweep
from tests.end_to_end.shell import Shell
from tests.end_to_end.shortcuts import give_features
from tests.support import QUICK_FLAGS


class LocalStudy:
    """A sweep's command with `--local`, in the test's own process. An epoch has four steps."""

    def __init__(self, root, data, capsys):
        self.root, self._data, self._capsys = root, data, capsys

    def run(self, sweep, *flags, name="study", seeds=(0, 1), status=0):
        words = ["--local", "--root", self.root, "--data", self._data, "--size", "tiny", *flags]
        words += ["--gpus-per-trial", 0, "--name", name, "--seeds", *seeds, *QUICK_FLAGS]
        with pytest.raises(SystemExit) as stop:
            (Sweep(grid=sweep) if isinstance(sweep, dict | list) else sweep).main(
                list(map(str, words))
            )
        printed = "".join(self._capsys.readouterr())
        assert stop.value.code == status, printed
        return printed


@pytest.fixture
def mirrored_study(tmp_path, corpus_folder, capsys, monkeypatch, no_java):
    monkeypatch.setattr("aac.reports.publish._write_pictures", lambda *_: None)
    monkeypatch.setattr("aac.store.watchdog._LONGEST_INTERVAL", 0.05)
    monkeypatch.setattr("sys.argv", ["study.py"])
    return LocalStudy(tmp_path / "root", corpus_folder, capsys)


@pytest.fixture
def study(mirrored_study, monkeypatch):
    """Without MLflow, which would take most of each command's time."""
    monkeypatch.setattr("aac.tracking.follower.Follower.start", lambda self: self._thread.start())
    monkeypatch.setattr("aac.tracking.follower.Follower._follow", lambda _: None)
    monkeypatch.setattr("aac.cli.sweep.attach_report", lambda *_: False)
    return mirrored_study


@pytest.fixture
def before_epoch(monkeypatch):
    """Takes a function, which gets the experiment, the seed and the epoch from 1."""
    from aac.training.trainer import CaptionTrainer

    run_epoch = CaptionTrainer.run_epoch

    def install(hook):
        def hooked(trainer, epoch, *rest):
            hook(trainer.experiment, trainer.seed, epoch + 1)
            return run_epoch(trainer, epoch, *rest)

        monkeypatch.setattr(CaptionTrainer, "run_epoch", hooked)

    return install


@pytest.fixture
def shell(tmp_path, corpus_folder):
    """`shell.sweep(root, *flags)` is the command of `debugged_sweep.py`."""
    shell = Shell(tmp_path, java=False)
    shutil.copy(Path(__file__).with_name("debugged_sweep.py"), shell.folder)

    def sweep(root, *flags, features=True):
        if features and not (shell.folder / root).exists():
            give_features(shell.folder / root, corpus_folder)
        words = ["--root", root, "--data", corpus_folder, "--size", "tiny", "--name", "study"]
        return ["python", "debugged_sweep.py", *words, *QUICK_FLAGS, *flags]

    shell.sweep = sweep
    return shell
