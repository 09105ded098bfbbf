"""A sweep after a local edit to aac's source. An exit status of 130 means that it needed Ray."""

from dataclasses import replace

import pytest
import torch

from aac import plugin
from aac.metrics.meteor import Meteor
from aac.models.captioner import Captioner
from aac.reports.code_versions import code_of, conflicts
from aac.reports.sources.runs import read_rows
from aac.reports.tables import report
from aac.store import code_identity
from tests.support import pretend_edit, quick_job, quick_plan, read_csv, run_in_process
from tests.sweep.conftest import GRID

DECODER = "decoder transformer"


@plugin("loss")
class Shrink(torch.nn.Module):
    def __init__(self, sizes):
        super().__init__()

    def forward(self, batch):
        return batch.log_p.mean() * 0


@pytest.fixture
def edit(study, monkeypatch):
    """Sets the present edits, after the sweep has run with released code."""
    study.run()
    released = code_identity.present_code

    def apply(*labels, edit="edited"):
        monkeypatch.setattr(code_identity, "present_code", released)
        pretend_edit(monkeypatch, *labels, edit=edit)

    return apply


def train(study, corpus, seeds=(0, 1, 2), grid=GRID):
    for trial in quick_plan(study.root, corpus, grid, seeds).trials:
        run_in_process(trial.job)


def runs(study):
    return read_csv(study.root / "reports/study/runs.csv")


def test_an_edit_trains_again_and_undoing_it_finds_the_old_runs(study, edit):
    before = runs(study)
    edit("decoder gru", "loss proxy", "encoder cnn14", "fill_with_word2vec")
    printed = study.run()
    assert "6 done, 0 to run" in printed and "edits" not in printed
    edit(DECODER)
    printed = study.run(status=130)
    assert "0 done, 6 to run" in printed and f"local edits in {DECODER}" in printed
    assert "add --keep-results to reuse" in printed
    edit()
    assert "6 done, 0 to run" in study.run() and runs(study) == before


@pytest.mark.parametrize("begun", [False, True])
def test_a_harmless_edit_is_kept_recorded_and_footnoted(study, edit, begun):
    before = [run["run_dir"] for run in runs(study)]
    edit(DECODER)
    if begun:  # the user sees that all would be trained again, and stops it
        study.run(status=130)
    assert "6 done" in study.run("--keep-results", "--dry-run")
    assert "0 done" in study.run("--dry-run")
    for flags in (["--keep-results"], ["--keep-results"], []):
        printed = study.run(*flags)
        assert "6 done, 0 to run" in printed and f"An edit to {DECODER} was declared" in printed
    assert [(run["run_dir"], run["stale"]) for run in runs(study)] == [(d, DECODER) for d in before]
    edit(DECODER, edit="again")
    assert "0 done" in study.run("--dry-run")


def test_it_keeps_the_runs_of_the_edit_before_and_not_those_of_the_release(study, edit, corpus):
    edit(DECODER, edit="real")
    train(study, corpus)
    assert "finds no edit" in study.run() + study.run("--keep-results")
    before = [run["run_dir"] for run in runs(study)]
    edit(DECODER, edit="harmless")
    for _ in range(2):
        study.run("--keep-results")
        assert [run["run_dir"] for run in runs(study)] == before


def test_a_new_version_is_never_kept(study, edit, monkeypatch):
    for identity in ("2", "2+edited"):
        present = code_identity.present_code() | {DECODER: identity}
        monkeypatch.setattr(code_identity, "present_code", lambda present=present: present)
        assert "0 done" in study.run("--keep-results", "--dry-run")


def test_a_run_that_a_kept_edit_made_says_so_until_the_edit_is_withdrawn(study, edit, corpus):
    edit(DECODER)
    study.run("--keep-results")
    train(study, corpus, seeds=[3])
    study.run("--seeds", 0, 3)
    edit()
    study.run("--seeds", 0, 3)
    assert [run["stale"] for run in runs(study)] == ["", DECODER] * 2

    edit(DECODER)
    assert "no result here comes from older code of score" in study.run("--redo", "score")
    assert "0 done, 6 to run" in study.run("--redo", "train", status=130)
    assert "0 done" in study.run("--dry-run")
    edit()
    assert "2 done, 2 to run" in study.run("--seeds", 0, 3, "--dry-run")


def test_runs_of_different_code_are_never_tested_against_each_other(study, edit, corpus, tmp_path):
    grid = [{"fusion": "fused"}, {"decoder": "gru"}]
    edit(DECODER)
    train(study, corpus, grid=grid)
    study.run(grid=grid, name="later")
    joined = ["study", "later", "--together", "--root", str(study.root)]
    assert report([*joined, "--out", str(tmp_path / "a")]) == 0
    assert report(["--from-csv", str(tmp_path / "a/runs.csv"), "--out", str(tmp_path / "b")]) == 0
    for folder in (tmp_path / "a", tmp_path / "b"):
        rows = [row for row in read_csv(folder / "baseline.csv") if row["metric"] == "cider_d"]
        # The GRU uses none of the edited code.
        assert [(row["a"], bool(row["p"])) for row in rows] == [
            ("study: fusion=low", True),
            ("later: fusion=fused", False),
            ("later: decoder=gru", True),
        ]
        assert f"different code ({DECODER})" in (folder / "report.md").read_text()


def test_an_edit_to_a_metric_that_chooses_no_epoch_only_scores_again(study, edit):
    edit("metric bleu_4", "metric rouge_l")
    assert "Steps to run: 6 score" in study.run("--dry-run")


def test_a_stopped_command_declares_no_earlier_edit_harmless(study, edit, corpus):
    edit("stage train", edit="real")
    train(study, corpus)
    study.run()
    for _ in range(2):
        printed = study.run("--seeds", 0, 1, 2, 3, "--keep-results", status=130)
        assert "finds no edit" in printed and "6 done, 2 to run" in printed


def test_removing_a_harmless_edit_can_be_kept_too(study, edit, corpus):
    edit("stage train")
    train(study, corpus, seeds=[5])
    study.run("--seeds", 5)
    edit()
    assert "2 done, 0 to run" in study.run("--seeds", 5, "--keep-results")


@pytest.mark.parametrize("checked", [True, False], ids=["format 2", "format 1"])
def test_an_edit_that_changes_the_model_is_not_kept(study, edit, monkeypatch, checked):
    if not checked:
        monkeypatch.setattr("aac.stages.assembly.agree", lambda *_: True)
        monkeypatch.setattr("aac.stages.weights_check.load_notes", lambda _: None)
    edit(DECODER)
    assert "6 done" in study.run("--keep-results", "--dry-run")
    forward = Captioner.forward

    def reversed_scores(*given):
        log_p, states = forward(*given)
        return log_p.flip(-1), states

    monkeypatch.setattr(Captioner, "forward", reversed_scores)
    assert "--keep-results is refused" in study.run("--keep-results", status=2)
    assert not (study.root / "runs/kept-edits.json").exists()


def test_runs_of_two_versions_of_a_plugin_are_told_apart(tmp_path, corpus, no_java):
    job = quick_job(tmp_path, corpus, {"extra_loss": Shrink})
    run_in_process(job, Meteor())
    (row,) = read_rows(
        tmp_path, quick_plan(tmp_path, corpus, {"extra_loss": Shrink}, [0]).manifest
    ).rows
    source = job.decoding.training.step.inputs["settings"]["Shrink.(source)"]
    assert row.code["plug-in Shrink"] == source[:10]
    edited, older = (
        replace(row, code=row.code | c) for c in ({"plug-in Shrink": "0"}, {"released": "1"})
    )
    assert conflicts(code_of([row, edited])) == ["plug-in Shrink"]
    assert conflicts(code_of([row, older])) == []
