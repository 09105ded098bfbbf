"""`sweep.run()`, and the tables of `aac.results`, `clip_results` and `learning_curves`."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from torch import nn

import aac
from aac.config.registry import REGISTERED
from tests.support import QUICK, read_csv

SETTINGS = QUICK | {"epochs": 2, "encoder.width": 4, "decode.max_tokens": 8}


class Fragile(nn.Module):
    def __init__(self, sizes, *, fault="none"):
        super().__init__()
        self.fault = fault

    def forward(self, batch):
        if self.fault == "exit" and batch.epoch == 1:
            sys.exit(3)
        if batch.epoch == 1 and os.environ.pop("PRESS_CTRL_C", None):
            signal.raise_signal(signal.SIGINT)
        return batch.hidden[0].square().mean()


class Words:
    def __call__(self, captions, references):
        return [len(caption.split()) for caption in captions]


@pytest.fixture(scope="module", autouse=True)
def plugins_and_no_java():
    known = dict(REGISTERED)
    aac.plugin("loss")(Fragile), aac.plugin("metric")(Words)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        patch.delenv("JAVA_HOME", raising=False)
        yield
    REGISTERED.clear()
    REGISTERED.update(known)


@pytest.fixture(scope="module")
def flags(corpus_folder):
    return {"data": corpus_folder, "size": "tiny", "local": True, "gpus_per_trial": 0}


def process_state():
    return {
        "environment": dict(os.environ),
        "folder": Path.cwd(),
        "handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "hooks": (sys.excepthook, sys.breakpointhook, sys.stdout, sys.stderr),
        "threads": torch.get_num_threads(),
        "generators": (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        ),
        "children": psutil.Process().children(recursive=True),
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory, flags):
    """A sweep whose last row fails: its root, table, warnings and effect on the process."""
    root = tmp_path_factory.mktemp("root")
    sweep = aac.Sweep(grid={"extra_loss": ["none", Fragile], "Fragile.fault": ["none", "exit"]})
    settings, threads = SETTINGS | {"extra_metric": Words}, torch.get_num_threads()
    torch.set_num_threads(2)
    before = process_state()
    with warnings.catch_warnings(record=True, action="always") as caught:
        runs = sweep.run(**flags, root=root, name="study", seeds=range(2), set=settings)
    changed = [key for key, value in process_state().items() if value != before[key]]
    torch.set_num_threads(threads)
    return root, runs, [each for each in caught if each.category is UserWarning], changed


def test_the_table_is_runs_csv_with_types(study):
    root, runs, *_ = study
    stored = pd.read_csv(root / "reports/study/runs.csv")
    assert list(runs) == list(stored) and list(runs["config"]) == list(stored["config"])
    numbers = ["seed", "cider_d", "val_bleu_1", "words", "chosen_epoch", "train_seconds"]
    pd.testing.assert_frame_equal(runs[numbers], stored[numbers])
    assert list(runs["baseline"]) == [True] * 2 + [False] * 4
    assert list(runs["run_dir"]) == [str(root / each) for each in stored["run_dir"]]
    assert list(runs["Fragile.fault"].isna()) == [True] * 2 + [False] * 4
    with pytest.warns(UserWarning):
        pd.testing.assert_frame_equal(aac.results("study", root=root), runs)


def test_a_failed_run_has_no_score_and_is_warned_of_at_the_callers_line(study):
    _, runs, (warning,), _ = study
    assert list(runs["state"]) == ["done"] * 4 + ["failed"] * 2
    scores = runs.loc[:, "bleu_1":"signature"].drop(columns="signature")
    assert scores[4:].isna().all(axis=None) and scores["cider_d"][:4].notna().all()
    assert "sys.exit(3)" in runs["note"][5]
    assert "Fragile.fault=exit seed 1" in str(warning.message) and warning.filename == __file__


def test_the_process_is_left_as_it_was(study):
    assert study[3] == []


@pytest.mark.parametrize("split", ["test", "val"])
def test_each_clip_has_its_stored_caption_and_scores(study, corpus, split):
    runs, clips = study[1], getattr(corpus, split).clips
    with pytest.warns(UserWarning, match="Failed"):
        table = aac.clip_results(runs, split=split)
    assert len(table) == 4 * len(clips)
    for _, run in runs[:4].iterrows():
        own = table[(table["config"] == run["config"]) & (table["seed"] == run["seed"])]
        (file,) = Path(run["run_dir"]).glob(f"decode/*/captions_{split}.csv")
        assert own[["file_name", "caption_predicted"]].to_dict("records") == read_csv(file)
        assert list(own["words"]) == [len(text.split()) for text in own["caption_predicted"]]
        column = "cider_d" if split == "test" else "val_cider_d"
        assert own["cider_d"].mean() == pytest.approx(run[column])
        if split == "test":
            assert list(map(tuple, own["references"])) == [clip.captions for clip in clips]


@pytest.mark.filterwarnings("ignore:study")
def test_learning_curves_have_each_epoch_and_mark_the_chosen_one(study):
    runs = study[1]
    curves = aac.learning_curves(runs)
    assert list(curves["epoch"]) == [1, 2] * 4 + [1, 1]
    assert list(curves["state"][-2:]) == ["failed"] * 2
    assert list(curves[curves["chosen"]]["epoch"]) == list(runs["chosen_epoch"][:4])
    own = aac.learning_curves(runs[3:4])
    history = json.loads(Path(runs["run_dir"][3], "history.json").read_text())
    assert list(own["val_cider_d"]) == [entry["val_cider_d"] for entry in history]
    assert list(own["val_loss"]) == [entry["val_loss"] for entry in history]
    assert list(own["total_loss"]) == pytest.approx(own["caption_loss"] + own["extra_fragile"])
    assert curves["extra_fragile"][:4].isna().all()


@pytest.mark.filterwarnings("ignore:study")
def test_a_run_whose_files_are_gone_is_no_result(study, tmp_path):
    root = shutil.copytree(study[0], tmp_path / "root")
    shutil.rmtree(aac.results(root=root)["run_dir"][0])
    with pytest.warns(UserWarning, match="Not finished, and left out: 1 run"):
        runs = aac.results(root=root)
    assert runs["state"][0] == "pending" and np.isnan(runs["cider_d"][0])
    assert aac.clip_results(runs[:1]).empty and aac.learning_curves(runs[:1]).empty


def test_ctrl_c_is_an_exception_and_the_same_call_continues(study, flags, tmp_path, monkeypatch):
    def run():
        settings = SETTINGS | {"extra_loss": Fragile}
        return aac.Sweep().run(**flags, root=tmp_path, seeds=[1], set=settings)

    monkeypatch.setenv("PRESS_CTRL_C", "1")
    before = process_state()
    with pytest.raises(KeyboardInterrupt):
        run()
    assert process_state() == before
    with pytest.warns(UserWarning, match="Not finished"):
        assert list(aac.results(root=tmp_path)["state"]) == ["pending"]
        assert list(aac.learning_curves(root=tmp_path)["epoch"]) == [1]
    monkeypatch.delenv("PRESS_CTRL_C")
    resumed, whole = run(), study[1][3:4]
    with pytest.warns(UserWarning):
        losses = [list(aac.learning_curves(each)["total_loss"]) for each in (resumed, whole)]
    assert losses[0] == losses[1] and len(losses[0]) == 2


def test_a_search_returns_its_finalists(flags, tmp_path):
    search = aac.Search(space={"lr": aac.Range(1e-3, 1e-2)}, trials=9, confirm=1)
    settings = {key: value for key, value in SETTINGS.items() if key != "lr"} | {"epochs": 1}
    runs = search.run(**flags, root=tmp_path, name="search", trials=2, seeds=[1], set=settings)
    trials = pd.read_csv(tmp_path / "reports/search/search.csv")
    assert len(trials) == 2 and set(runs["state"]) == {"done"}
    assert list(runs[~runs["baseline"]]["lr"]) == pytest.approx(
        list(trials[trials["finalist"]]["lr"])
    )


def test_a_dry_run_has_no_rows_and_stores_nothing(flags, tmp_path, capsys):
    sweep = aac.Sweep(grid={"lambda": [0, 0.5]})
    runs = sweep.run(**flags, root=tmp_path, dry_run=True, set={"m": np.arange(2, 4)})
    assert runs.empty and {"config", "seed", "cider_d"} <= set(runs)
    assert "9 trials: 0 done" in capsys.readouterr().out and not (tmp_path / "reports").exists()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": 0}, "Did you mean 'seeds'"),
        ({"epochs": 2}, "write set={'epochs': 2}"),
        ({"set": {"epoch": 2}}, "no setting 'epoch'"),
        ({"set": {"epochs": []}}, "epochs"),
        ({"set": {"encoder": "cnn11"}}, "cnn11"),
        ({"seeds": [0, 0]}, "each seed once"),
        ({"seeds": []}, "each seed once"),
        ({"data": "absent"}, "absent"),
        ({"size": ["tiny", "paper"]}, "one value for size"),
        ({"local": "perhaps"}, "not a boolean"),
        ({"trials": 3}, "a search's budget"),
        ({"root": "~nobody-at-all/x"}, "begins with ~"),
    ],
)
def test_a_bad_flag_is_a_value_error_that_ends_no_script(flags, tmp_path, keywords, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        aac.Sweep().run(**flags | {"root": tmp_path} | keywords)
    assert not isinstance(caught.value, SystemExit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda root: aac.results("stdy", root=root), "study"),
        (lambda root: aac.results("study", root=root / "absent"), "absent"),
        (lambda root: aac.results(aac.Sweep()), "a sweep's name"),
        (lambda root: aac.results(pd.DataFrame()), "which sweep"),
        (lambda root: aac.clip_results("study", root, split="train"), "split=train"),
    ],
)
def test_a_sweep_that_cannot_be_read_is_a_value_error(study, call, message):
    with pytest.raises(ValueError, match=message):
        call(study[0])


def test_importing_aac_and_listing_its_names_loads_no_library():
    code = "import sys, aac; dir(aac); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "aac" in loaded and not {"numpy", "pandas", "torch", "ray", "aac.cli"} & set(loaded)


def test_dir_lists_the_api_and_no_subpackage():
    assert dir(aac) == sorted([*aac.__all__, "__version__"])
    assert {"load", "results", "Sweep"} <= set(dir(aac)) and hasattr(aac, "cli")
    assert all(getattr(aac, name).__doc__ for name in aac.__all__)
