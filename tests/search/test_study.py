"""A study's file."""

import json

import pytest

from aac.common.errors import InputError
from aac.store.study import Dimension, RungResult, SearchTrial, Study, Terms, load_study, study_file


@pytest.fixture
def study():
    space = {"lr": Dimension(low=1e-4, high=1e-2, log=True), "loss": Dimension(["mse", "mae"])}
    terms = Terms(False, space, {"epochs": 9}, "", "tiny", "digest", "val_cider_d", 7)
    courses = [(1, [0.9]), (9, [0.1] * 9), (3, [0.5]), (3, [0.2] * 3), (1, []), (3, [0.95])]
    trials = [
        SearchTrial(
            number, "name", {"lr": 1e-3}, {"train": [f"key{number}"]}, [1, 3, 9], goal, scores
        )
        for number, (goal, scores) in enumerate(courses)
    ]
    trials[4].failure, trials[4].diverged, trials[5].failure = "nan", True, "no disk"
    return Study(terms, trials, [RungResult(0, 1, 1, 2.5)])


def test_a_study_loads_as_it_was_saved(tmp_path, study):
    assert load_study(tmp_path, "λ") is None
    study.save(tmp_path, "λ")
    assert load_study(tmp_path, "λ") == study


def test_only_a_trial_with_all_its_epochs_is_finished(study):
    states = ["finished", "pending", "paused", "diverged", "failed"]
    assert list(map(study.state, study.trials)) == ["paused", *states]
    study.over = True
    assert study.state(study.trials[0]) == "stopped"


def test_scores_are_compared_only_within_a_rung(study):
    assert [trial.number for trial in study.ranking] == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: json.dumps(content | {"format": 99, "new": 1}), "format 99.*Upgrade"),
        (lambda content: json.dumps(content)[:-9], "damaged.*Restore it"),
        (lambda content: json.dumps(content | {"trials": [{}]}), "damaged.*Restore it"),
    ],
)
def test_a_newer_or_damaged_study_is_refused(tmp_path, study, change, message):
    study.save(tmp_path, "s")
    path = study_file(tmp_path, "s")
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(InputError, match=message):
        load_study(tmp_path, "s")


def test_changes_are_read_on_top_of_the_study_and_a_cut_one_is_not(tmp_path, study):
    study.save(tmp_path, "s")
    study.trials[2].scores, study.seconds = [0.5, 0.6, 0.7], 9.0
    study.stints.append(RungResult(2, 3, 2, 4.0))
    study.save_change(tmp_path, "s", study.trials[2])
    study.trials.append(SearchTrial(6, "new", {}, {"train": ["key6"]}, [1, 3, 9], 1))
    study.save_change(tmp_path, "s", study.trials[6])
    assert load_study(tmp_path, "s") == study

    changes = study_file(tmp_path, "s").with_name("changes.jsonl")
    lines = changes.read_bytes()
    changes.write_bytes(lines[:-5])
    assert load_study(tmp_path, "s").trials == study.trials[:6]
    # A kill between writing the whole study and removing its changes must not undo anything.
    study.trials[6].scores = [0.1]
    study.save(tmp_path, "s")
    assert not changes.exists()
    changes.write_bytes(lines)
    assert load_study(tmp_path, "s") == study
