"""No rerun makes a finished run or an earlier table disposable."""

import re
import shutil

import pytest

from aac.reports.tables import report
from tests.support import read_csv, run_aac


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def weights(root):
    return set(root.glob("runs/train/*/weights.safetensors"))


def earlier_labels(root):
    return re.findall(r"earlier plan  (\S+):", run_aac("status", "--root", root)[1])


def test_a_plan_that_is_stopped_at_once_costs_no_run_and_no_table(study, tmp_path):
    root, paper = study.root, tmp_path / "paper"
    study.run()
    report(["--root", str(root), "--out", str(paper)])
    trained, tables = weights(root), contents(root / "reports/study")
    assert "That plan keeps its runs" in study.run("--set", "epochs=1", status=130)

    assert run_aac("clean", "--yes", "--root", root)[0] == 0 and weights(root) == trained
    assert report(["--root", str(root)]) == 0 and contents(root / "reports/study") == tables
    with pytest.raises(ValueError, match="No run of this plan has finished"):
        report(["--root", str(root), "--out", str(paper)])
    assert contents(paper) == tables

    status = run_aac("status", "--root", root)[1]
    assert re.search(r"current plan  study@\w+: 2 configurations, seeds 0 1 2; epochs=1\n", status)
    assert re.search(r"earlier plan  study@\w+: 2 configurations, seeds 0 1 2; epochs=3\n", status)
    assert "6 of 6 runs done, report in reports/study;" in status
    assert "6 trials: 6 done, 0 to run" in study.run() and len(earlier_labels(root)) == 1


@pytest.mark.parametrize(
    ("flags", "runs"),
    [(["--seeds", 0, 1], 4), (["--set", "fusion=low"], 3)],
    ids=["seeds", "cells"],
)
def test_a_smaller_plan_leaves_the_larger_one_its_report(study, flags, runs):
    root = study.root
    study.run()
    tables = contents(root / "reports/study")
    (root / "reports/study/notes.md").write_text("mine")
    printed = study.run(*flags)
    (label,) = earlier_labels(root)
    assert f"is kept in {root / 'reports' / label}" in printed
    assert contents(root / "reports" / label) == tables
    assert len(read_csv(root / "reports/study/runs.csv")) == runs
    assert (root / "reports/study/notes.md").read_text() == "mine"

    shutil.rmtree(root / "reports" / label)
    assert report([label, "--root", str(root)]) == 0
    assert contents(root / "reports" / label)["ttest.csv"] == tables["ttest.csv"]
    assert "6 trials: 6 done" in run_aac("status", label, "--root", root)[1]


def test_a_report_outlives_its_forgotten_sweep_and_the_next_of_that_name(study):
    study.run("--seeds", 0, name="keeps-the-runs")
    study.run()
    tables = contents(study.root / "reports/study")
    run_aac("clean", "--forget", "study", "--yes", "--root", study.root)
    study.run("--seeds", 0)
    assert [contents(folder) for folder in study.root.glob("reports/study@*")] == [tables]


def test_two_corpora_in_folders_of_one_name_are_two_sweeps(study, corpus_folder, tmp_path):
    def copy(place, caption=None):
        folder = shutil.copytree(corpus_folder, tmp_path / place / "data", dirs_exist_ok=True)
        (folder / "SYNTHETIC.txt").unlink()
        table = folder / "clotho_captions_development.csv"
        table.write_text(
            table.read_text().rstrip() + f" {caption}\n" if caption else table.read_text()
        )
        return folder

    def name(data, status):
        return study.run("--seeds", 0, name=None, data=data, status=status).split()[1]

    assert name(copy("birds"), 0) == "study-data-tiny"
    tables = contents(study.root / "reports/study-data-tiny")
    assert name(copy("cars", "near cars"), 130) == "study-cars-data-tiny"
    assert contents(study.root / "reports/study-data-tiny") == tables
    assert not earlier_labels(study.root)
    # A corpus keeps its name when it is moved, and when it is edited where it is.
    assert name(copy("moved", "near cars"), 130) == "study-cars-data-tiny"
    assert name(copy("birds", "near birds"), 130) == "study-data-tiny"
