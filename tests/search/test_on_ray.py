"""The shipped search as a user runs it: real trainings, on Ray."""

import csv
import json
import shutil
from contextlib import suppress

import psutil
import pytest

from aac.store.study import load_study
from tests.end_to_end.shell import Shell, all_ended, descendants, wait_for
from tests.search.mirrored import assert_mirrored
from tests.search.pretend import NAME, decisions
from tests.support import QUICK, read_csv

pytestmark = pytest.mark.slow

SETTINGS = {key: value for key, value in QUICK.items() if key != "lr"} | {"epochs": 9}


def command(data):
    """One trial at a time makes a search repeatable."""
    flags = f"--size tiny --name {NAME} --gpus-per-trial 0 --seeds 0 1 --confirm 1".split()
    flags += [f"--set={key}={value}" for key, value in SETTINGS.items()]
    flags += ["--trials", 6, "--max-concurrent", 1]
    return ["python", "sweeps/search_proxy.py", "--data", data, *flags]


def runs_of(shell):
    return read_csv(shell.folder / "reports" / NAME / "runs.csv")


def column(shell, name):
    return [run[name] for run in runs_of(shell)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory, corpus_folder):
    shell = Shell(tmp_path_factory.mktemp("whole"), java=False)
    shell.printed = shell.run(*command(corpus_folder))
    shell.study = load_study(shell.folder, NAME)
    # Among equal scores, any two searches would decide alike.
    assert len({trial.scores[-1] for trial in shell.study.trials}) >= 3
    return shell


def test_only_runs_on_fresh_seeds_see_the_test_split(whole):
    runs, study = runs_of(whole), whole.study
    assert [(run["seed"], run["state"]) for run in runs] == [("0", "done"), ("1", "done")] * 2
    assert (runs[0]["lambda"], runs[0]["lr"]) == ("0", "0.0015")
    best = study.trials[study.finalists[0]]
    assert len(best.scores) == 9 and float(runs[2]["lr"]) == best.settings["lr"]
    store = whole.folder / "runs" / "train"
    tested = {path.relative_to(store).parts[0] for path in store.rglob("*_test.csv")}
    assert tested == {run["run_dir"].rpartition("/")[2] for run in runs}
    assert not tested & {trial.keys["train"][0] for trial in study.trials}
    assert "warning" not in whole.printed.lower() and whole.printed.count("Starting Ray") == 1


def test_the_epochs_counted_are_those_trained(whole):
    trained = []
    for trial in whole.study.trials:
        folder = trial.step(whole.folder).folder
        (history,) = folder.rglob("history.json")
        trained.append(len(json.loads(history.read_text())))
        assert (folder / "weights.safetensors").exists() == (trained[-1] == 9)
    assert set(trained) <= {1, 3, 9} and min(trained) == 1
    assert f"cost {sum(trained)} epochs of the 54" in whole.printed


def test_a_killed_search_loses_no_trial_and_counts_none_twice(whole, tmp_path, corpus_folder):
    shell = Shell(tmp_path, java=False, features_of=corpus_folder)
    with shell.start(*command(corpus_folder)) as process:
        wait_for(lambda: process.output().count("\n  trial ") >= 3, process)
        family = [psutil.Process(process.pid), *descendants(process)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        assert all_ended(family)
    left = load_study(shell.folder, NAME)
    assert 3 <= len(left.stints) < len(whole.study.stints)
    printed = shell.run(*command(corpus_folder))
    study = load_study(shell.folder, NAME)
    assert decisions(study) == decisions(whole.study)
    assert printed.count("\n  trial ") == len(study.stints) - len(left.stints)
    assert column(shell, "cider_d") == column(whole, "cider_d")
    assert_mirrored(shell.folder, study)


def test_other_test_references_change_no_decision(whole, tmp_path, corpus_folder):
    data = shutil.copytree(corpus_folder, tmp_path / "edited" / corpus_folder.name)
    references = data / "clotho_captions_evaluation.csv"
    header, *rows = csv.reader(references.read_text(encoding="utf-8").splitlines())
    with references.open("w", encoding="utf-8", newline="") as file:
        edited = ([name, *(f"a zebra hums {name[-5]} {n}" for n in range(5))] for name, *_ in rows)
        csv.writer(file).writerows([header, *edited])
    shell = Shell(tmp_path, java=False, features_of=corpus_folder)
    shell.run(*command(data))
    assert decisions(load_study(shell.folder, NAME)) == decisions(whole.study)
    for same in ("run_dir", "val_cider_d"):
        assert column(shell, same) == column(whole, same)
    assert column(shell, "cider_d") != column(whole, "cider_d")


def test_a_moved_search_is_done(whole, tmp_path, corpus_folder):
    shell = Shell(tmp_path, java=False)
    shutil.copytree(whole.folder / "runs", shell.folder / "runs")
    printed = shell.run(*command(corpus_folder))
    assert "10 trials: 10 done, 0 to run" in printed and "Starting Ray" not in printed
