"""A sweep file under plain `python`, with the cluster that it starts for itself."""

import json
import re
import shlex
import shutil

import pytest

from aac.common.process_state import NO_REPORTING
from aac.execution.ray.isolation import LOOPBACK
from tests.end_to_end.shell import NO_DASHBOARD, Shell
from tests.end_to_end.shortcuts import give_features
from tests.support import QUICK_FLAGS, mlflow_runs, quick_job, read_csv, run_in_process

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path, java=False)
    for name in NO_REPORTING | LOOPBACK:  # the sweep must set these itself
        del shell.environment[name]
    return shell


def fusion_sweep(data, *flags):
    command = ["python", "sweeps/grid_fusion.py", "--name", "study", "--gpus-per-trial", "0"]
    return [*command, "--data", data, "--size", "tiny", "--max-concurrent", "1", *flags]


def report(shell):
    return read_csv(shell.folder / "reports" / "study" / "runs.csv")


def test_every_fusion_runs_without_java_and_then_needs_no_ray(shell, corpus_folder):
    command = fusion_sweep(corpus_folder, *QUICK_FLAGS, "--seeds", "0", "--set", "beam=1,3")
    printed = shell.run(*command)
    assert printed.index("SPIDEr will be n/a: Java was not found") < printed.index("Starting Ray")
    assert "METEOR, SPICE and SPIDEr are n/a: Java was not found" in printed
    assert not re.search(r"INFO|WARNING|pid=|\x1b", printed)
    runs = report(shell)
    assert [(run["state"], run["meteor"]) for run in runs] == [("done", "")] * 8
    assert len({run["run_dir"] for run in runs}) == 4
    written = [path for path in shell.home.rglob("*") if path.is_file()]
    assert [path for path in written if path.parent.name not in ("matplotlib", "fontconfig")] == []
    assert "Starting Ray" not in shell.run(*command)


def test_another_beam_only_decodes(shell, corpus_folder, corpus, meteor, no_java):
    command = fusion_sweep(corpus_folder, *QUICK_FLAGS, "--seeds", "0", "--set", "fusion=high")
    run_in_process(quick_job(shell.folder, corpus), meteor)
    (marker,) = shell.folder.glob("runs/train/*/step.json")
    before, printed = marker.read_bytes(), shell.run(*command, "--set", "beam=2,3")
    assert "2 trials: 1 done, 1 to run" in printed and "Trial " not in printed
    assert marker.read_bytes() == before


def test_a_failing_trial_or_proxy_fails_alone(shell, corpus_folder):
    give_features(shell.folder, corpus_folder)
    settings = ["fusion=high", "epochs=2", "lambda=1", "lr=0.001,1e30", "stage1.lr=0.1,1e38"]
    flags = [part for setting in settings for part in ("--set", setting)]
    printed = shell.run(*fusion_sweep(corpus_folder, "--seeds", "0", *flags), status=1)
    assert "3 of 4 trials failed" in printed and "Traceback" not in printed
    assert "its proxy step failed" in printed and "try a lower lr" in printed
    assert [run["state"] for run in report(shell)] == ["done", "failed", "failed", "failed"]
    statuses = [run.info.status for run in mlflow_runs(shell.folder, "study").values()]
    assert sorted(statuses) == ["FAILED"] * 6 + ["FINISHED"] * 3


def test_damaged_files_are_left_out_on_request_and_the_best_run_captions(
    shell, corpus_folder, tmp_path
):
    copy = shutil.copytree(corpus_folder, tmp_path / "corpus")
    damaged = [min((copy / split).iterdir()) for split in ("development", "evaluation")]
    for file in damaged:
        file.write_text("not sound")
    command = fusion_sweep(copy, *QUICK_FLAGS, "--seeds", "0", "--set", "fusion=high")
    printed = shell.run(*command, status=2)
    assert all(file.name in printed for file in damaged) and "Starting Ray" not in printed

    printed = shell.run(*command, "--skip-bad")
    recorded = "left out: damaged (1 train, 1 test)"
    assert recorded in (shell.folder / "reports/study/report.md").read_text()
    assert damaged[1].name in (shell.folder / "runs/sweeps/study.json").read_text()
    hint = shlex.split(printed.splitlines()[-1].replace("AUDIO...", str(copy / "validation")))
    (captions,) = shell.folder.glob("runs/train/*/decode/*/captions_val.csv")
    assert shell.run(*hint) == captions.read_text()


OWN_LOSS = """
import os
from pathlib import Path
from torch import nn
from aac import Experiment, Sweep, plugin

class Constant(nn.Module):
    def __init__(self, sizes, *, file="weight.txt"):
        super().__init__()
        self.value = float(Path(file).read_text()) * float(os.environ["GAIN"])

    def forward(self, batch):
        return self.value + 0 * batch.hidden[0].sum()

Constant.__name__ = "Constant@1"
plugin("loss", environment="GAIN")(Constant)
Sweep(base=Experiment(extra_loss=Constant)).main()
"""


def test_a_worker_reads_the_inputs_that_a_plugins_key_names(shell, corpus_folder, tmp_path):
    give_features(shell.folder, corpus_folder)
    (shell.folder / "own.py").write_text(OWN_LOSS)
    (weight := shell.folder / "weight.txt").write_text("2")
    flags = ["--data", corpus_folder, "--size", "tiny", "--name", "study", "--seeds", 0]
    flags += ["--set", "epochs=1", "--gpus-per-trial", 0, "--root", shell.folder]

    def terms():
        histories = shell.folder.glob("runs/train/*/history.json")
        return sorted(json.loads(file.read_text())[0]["extra_constant@1"] for file in histories)

    shell.environment["GAIN"] = "100"  # the head's, which no trial may use
    with shell.head(NO_DASHBOARD) as head:
        shell.environment["RAY_ADDRESS"] = head.address
        shell.run("python", "own.py", *flags, GAIN="3")
        weight.write_text("5")
        shell.run("python", "own.py", *flags, GAIN="3")
        assert terms() == pytest.approx([6, 15])
        run = mlflow_runs(shell.folder, "study")["base seed 0"]
        assert run.info.status == "FINISHED"
        assert run.data.metrics["extra_constant_at_1"] == pytest.approx(15)

        # The driver now finds another file than the workers do, who start in the head's folder.
        (tmp_path / "weight.txt").write_text("7")
        elsewhere = ["env", "--chdir", tmp_path, "python", shell.folder / "own.py"]
        printed = shell.run(*elsewhere, *flags, GAIN="3", status=1)
    assert "reads weight.txt, which has changed" in printed and len(terms()) == 2
