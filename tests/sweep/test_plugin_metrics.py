"""A researcher's own metric through a sweep's command: its failures, its inputs and its name."""

import importlib
import json
import sys
from statistics import fmean

import pytest

from aac.common.source import parse_without_docstrings
from aac.config.registry import REGISTERED
from aac.reports.tables import report
from tests.support import mlflow_runs, read_csv, run_aac
from tests.sweep.conftest import GRID

METRICS = """
import json, os, random, sys
from pathlib import Path
from aac import plugin

def each(captions, value):
    return [float(value)] * len(captions)

@plugin("metric")
class Picky:
    def __init__(self, *, fault="raise"):
        self.fault = fault

    def __call__(self, captions, references):
        if "|".join(captions) == os.environ.get("DISLIKED"):
            faults = {"raise": lambda: 1 / 0, "exit": sys.exit, "short": captions.pop}
            faults.get(self.fault, lambda: os._exit(3))()
        return [len(caption) for caption in captions]

@plugin("metric", files="weight.txt", environment=["OFFSET"])
class Declared:
    def __call__(self, captions, references):
        return each(captions, int(Path("weight.txt").read_text()) + int(os.getenv("OFFSET", 0)))

@plugin("metric")
class Named:
    def __init__(self, *, file="weight.txt", prompt="no path " * 99):
        self.file = file

    def __call__(self, captions, references):
        return each(captions, Path(self.file).read_text())

@plugin("metric")
class Undeclared:
    def __call__(self, captions, references):
        return each(captions, Path("weight.txt").read_text())

@plugin("metric")
class Lookup:
    def __call__(self, captions, references):
        return each(captions, json.loads(Path("ratings.json").read_text())["|".join(captions)])

@plugin("metric")
class Random:
    def __call__(self, captions, references):
        return each(captions, random.SystemRandom().random())

@plugin("metric", writes="cache")
class Cached:
    def __init__(self, *, cache="weight.txt"):
        with open(cache, "a") as file:
            file.write("more")

    def __call__(self, captions, references):
        return each(captions, 1)

class Length:
    def __init__(self, *, most=5):
        self.most = most

    def __call__(self, captions, references):
        return [min(self.most, len(caption.split())) for caption in captions]

Length.__name__ = "Len@5"
plugin("metric")(Length)
"""


@pytest.fixture(autouse=True)
def weight(tmp_path, monkeypatch):
    """The metrics are known by name. Returns the file that some of them read."""
    known = set(REGISTERED)
    (tmp_path / "own_metrics.py").write_text(METRICS)
    (tmp_path / "weight.txt").write_text("2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("own_metrics")
    yield tmp_path / "weight.txt"
    del sys.modules["own_metrics"]
    parse_without_docstrings.cache_clear()
    for name in set(REGISTERED) - known:
        del REGISTERED[name]


def column(study, metric, name="study"):
    return [run[metric] for run in read_csv(study.root / "reports" / name / "runs.csv")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "ZeroDivisionError"),
        ("exit", "sys.exit"),
        ("short", "a score for each"),
        ("crash", "its process exited with status 3"),
    ],
)
def test_a_metric_that_fails_on_one_run_is_missing_there_and_nothing_else_is(
    study, monkeypatch, fault, cause
):
    study.run()
    runs = read_csv(study.root / "reports/study/runs.csv")
    files = [next((study.root / run["run_dir"]).glob("decode/*/captions_test.csv")) for run in runs]
    texts = ["|".join(row["caption_predicted"] for row in read_csv(file)) for file in files]
    at = next(index for index, text in enumerate(texts) if texts.count(text) == 1)
    monkeypatch.setenv("DISLIKED", texts[at])
    flags = ["--set", "extra_metric=Picky", "--set", f"Picky.fault={fault}"]

    printed = study.run(*flags)
    assert "picky is n/a in 1 run: it failed on the test captions" in printed and cause in printed
    assert column(study, "cider_d") == [run["cider_d"] for run in runs]
    expected = [str(fmean(map(len, text.split("|")))) for text in texts]
    assert column(study, "picky") == [*expected[:at], "", *expected[at + 1 :]]
    p = {row["metric"]: row["p"] for row in read_csv(study.root / "reports/study/baseline.csv")}
    assert p["cider_d"] and not p["picky"]
    assert any(cause in log.read_text() for log in files[at].parent.glob("score/*/log.txt"))

    monkeypatch.delenv("DISLIKED")
    study.run(*flags)
    assert column(study, "picky") == expected
    monkeypatch.setenv("DISLIKED", texts[at])  # a passing failure costs no stored score
    assert "are replaced" not in study.run(*flags) and column(study, "picky") == expected


def test_a_run_that_a_changed_metric_fails_on_does_not_keep_its_old_score(study, tmp_path):
    def rate(texts, score):
        (tmp_path / "ratings.json").write_text(json.dumps(dict.fromkeys(texts, score)))
        study.run("--set", "extra_metric=Lookup")
        return column(study, "lookup")

    files = study.root.glob("runs/train/*/decode/*/captions_*.csv")
    texts = {f: "|".join(row["caption_predicted"] for row in read_csv(f)) for f in files}
    assert set(rate(texts.values(), 1)) == {"1.0"}
    lost = next(text for file, text in texts.items() if "test" in file.name)
    assert set(rate(set(texts.values()) - {lost}, 2)) == {"2.0", ""}


def test_a_random_metric_is_not_drawn_again(study):
    study.run("--set", "extra_metric=Random")
    first = column(study, "random")
    study.run("--set", "extra_metric=Random")
    assert all(first) and column(study, "random") == first


def test_a_file_that_a_metric_writes_is_not_in_its_key(study):
    study.run("--set", "extra_metric=Cached", "--seeds", 0)
    assert "2 trials: 2 done" in study.run("--set", "extra_metric=Cached", "--seeds", 0)
    assert column(study, "cached") == ["1.0"] * 2


@pytest.mark.parametrize("metric", ["Declared", "Named"])
def test_a_file_that_a_metric_reads_is_in_its_key(study, weight, metric):
    flags = ["--set", f"extra_metric={metric}"]
    study.run(*flags, "--seeds", 0)
    weight.write_text("3")
    assert "4 trials: 0 done" in study.run(*flags, "--seeds", 0, 1)
    assert column(study, metric.lower()) == ["3.0"] * 4
    weight.write_text("2")
    assert "2 trials: 2 done" in study.run(*flags, "--seeds", 0)
    assert column(study, metric.lower()) == ["2.0"] * 2


def test_a_declared_variable_is_in_the_key_and_its_value_is_stored_nowhere(study, monkeypatch):
    flags = ["--set", "extra_metric=Declared", "--seeds", 0]
    study.run(*flags)
    monkeypatch.setenv("OFFSET", "0000000000040")
    assert "2 trials: 0 done" in study.run(*flags) and column(study, "declared") == ["42.0"] * 2
    assert not any("0000000000040" in file.read_text() for file in study.root.rglob("*.json"))


def test_a_declared_file_that_is_missing_is_refused(study, weight):
    weight.unlink()
    assert "declares the file weight.txt" in study.run("--set", "extra_metric=Declared", status=2)


def test_old_rows_follow_a_metric_whose_undeclared_input_has_changed(study, weight, capsys):
    flags = ["--set", "extra_metric=Undeclared"]
    study.run(*flags, "--seeds", 0, 1, name="other")
    weight.write_text("3")
    printed = study.run(*flags, "--seeds", 1, 2)
    assert "scores of 2 finished runs are replaced" in printed
    assert column(study, "undeclared") == column(study, "val_undeclared") == ["3.0"] * 4
    clips = study.root.glob("runs/train/*/decode/*/score/*/per_clip_test.csv")
    assert sorted(read_csv(file)[0]["undeclared"] for file in clips) == ["2.0"] * 2 + ["3.0"] * 4

    # The other sweep now has one seed of each version, and its report cannot run the metric.
    assert report(["other", "--root", str(study.root)]) == 0
    assert "scored by different versions of it" in capsys.readouterr().out
    assert column(study, "undeclared", "other") == [""] * 4
    study.run(*flags, "--seeds", 0, 1, name="other")
    assert column(study, "undeclared", "other") == ["3.0"] * 4

    weight.unlink()
    study.run(*flags, "--seeds", 1, 2)
    assert column(study, "undeclared") == ["3.0"] * 4


def test_a_name_that_mlflow_refuses_is_mirrored_under_one_that_it_takes(mirrored_study, tmp_path):
    study, root = mirrored_study, mirrored_study.root
    assert "warning" not in study.run("--seeds", 0, 1, grid=GRID | {"extra_metric": "Len@5"})
    assert run_aac("sync", "--root", root)[0] == 0
    runs = mlflow_runs(root, "study")
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    first = runs["fusion=high seed 0"].data
    assert first.metrics["test_len_at_5"] == float(column(study, "len@5")[0])
    assert first.params["Len_at_5.most"] == "5"
    for flags in (["--from-csv", "reports/study/runs.csv"], ["--tracking-uri", "mlflow.db"]):
        source = f"{'sqlite:///' if flags[1] == 'mlflow.db' else ''}{root / flags[1]}"
        assert report([flags[0], source, "--out", str(tmp_path / flags[0])]) == 0
        summary = (tmp_path / flags[0] / "summary.csv").read_text()
        assert summary == (root / "reports/study/summary.csv").read_text() and "len@5" in summary
