"""Real sweeps on a copy of the package, which the tests edit and add to."""

import json
import re
import shutil

import pytest

from aac.common.machine import PACKAGE
from tests.end_to_end.shell import Shell, wait_for
from tests.support import PROJECT, QUICK_FLAGS, mlflow_runs, read_csv

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(tmp_path, corpus_folder):
    shell = Shell(tmp_path, java=False, features_of=corpus_folder)
    shell.package = shutil.copytree(PACKAGE, tmp_path / "source" / "aac")
    shell.environment["PYTHONPATH"] = str(shell.package.parent)
    shell.sweep = ["python", "sweeps/grid_fusion.py", "--data", corpus_folder, "--size", "tiny"]
    shell.sweep += ["--name", "study", "--seeds", 0, "--set", "fusion=high", *QUICK_FLAGS]
    return shell


def runs(shell):
    return read_csv(shell.folder / "reports/study/runs.csv")


def test_an_edit_to_the_decoder(shell, corpus_folder):
    model = shell.package / "models/decoders/transformer.py"
    released = model.read_text("utf-8")
    edited = released.replace("nn.GELU()", "nn.ReLU()")
    with shell.start(*shell.sweep) as sweep:
        wait_for(lambda: "to run" in sweep.output(), sweep)
        model.write_text(edited, "utf-8")  # before any worker has started
        assert sweep.wait(900) == 0, sweep.output()
    (first,) = runs(shell)
    caption = ["aac", "caption", first["run_dir"], corpus_folder / "evaluation"]
    assert "no longer give the outputs" in shell.run(*caption, status=2)

    assert "0 done, 1 to run" in shell.run(*shell.sweep)
    (second,) = runs(shell)
    assert second["run_dir"] != first["run_dir"] and "decoder transformer=1+" in second["code"]

    model.write_text(released, "utf-8")
    assert "1 done, 0 to run" in shell.run(*shell.sweep) and runs(shell) == [first]
    shell.run(*caption)  # so the workers had run the source from before the edit

    # The check also catches an edit that was wrongly declared harmless.
    model.write_text(released.replace("nn.GELU()", "nn.Tanh()"), "utf-8")
    printed = shell.run(*shell.sweep, "--keep-results", "--set", "beam=1,3", status=2)
    assert "no longer give the outputs" in printed
    assert not (shell.folder / "runs/kept-edits.json").exists()


def test_the_manuals_encoder_metric_and_stage_are_one_file_each(shell):
    shell.run(*shell.sweep)
    (before,) = runs(shell)
    page = (PROJECT / "docs/architecture.md").read_text("utf-8")
    files = re.findall(r"```python\n# aac/(\S+)\n(.*?)```", page, re.DOTALL)
    assert [path.rpartition("/")[0] for path, _ in files] == [
        "models/encoders",
        "metrics",
        "stages",
    ]
    for path, code in files:
        (shell.package / path).write_text(code, "utf-8")

    sweep = [*shell.sweep, "--set", "encoder=cnn10,strided", "--set", "strided.channels=24"]
    sweep += ["--set", "extra_metric=length_ratio"]
    planned = shell.run(*sweep, "--dry-run")
    assert "Steps to run: 1 train, 1 decode, 2 score, 2 weight_norms" in planned
    shell.run(*sweep)
    assert "length ratio" in (shell.folder / "reports/study/report.md").read_text(encoding="utf-8")
    old, new = runs(shell)
    assert old["run_dir"] == before["run_dir"] and "encoder not pretrained" in new["labels"]
    for run in (old, new):
        (captions,) = (shell.folder / run["run_dir"]).rglob("captions_test.csv")
        assert 0 < float(run["length_ratio"]) < 5 and captions.exists()
        (norms,) = (shell.folder / run["run_dir"]).glob("weight_norms/*/norms.json")
        assert ("encoder.convolution.weight" in json.loads(norms.read_text())) == (run is new)
    logged = mlflow_runs(shell.folder, "study")["encoder=strided seed 0"].data.metrics
    assert logged["test_length_ratio"] == float(new["length_ratio"])

    assert "2 trials: 2 done" in shell.run("aac", "status")
    forced = shell.run(*sweep, "--force", "weight_norms", "--dry-run")
    assert "Steps to run: 2 weight_norms" in forced
    shell.run("aac", "clean", "--yes")
    assert len(list(shell.folder.glob("runs/train/*/weight_norms/*/norms.json"))) == 2
    shell.run("aac", "clean", "--yes", "--forget", "study")
    assert not list(shell.folder.glob("runs/train/*"))
