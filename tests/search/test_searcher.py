"""What a search decides, given made-up trainings."""

import itertools
import math
import statistics
from collections import Counter

import numpy as np
import pytest

from aac import Experiment, Range, Sweep
from aac.config.pace import losses_compare
from aac.planning.grid import expand
from aac.search.halving import rungs_for
from aac.search.request import SEED
from aac.store.study import SearchTrial, study_file
from aac.training.best_epoch import best_epoch
from tests.search.pretend import (
    NAME,
    NINE_EPOCHS,
    NORM,
    RATES,
    Bench,
    Killed,
    decisions,
    hill,
    search_of,
)
from tests.support import plan_of, pretend_edit

#: From far below the top of the hill to the top.
NINE_RATES = [float(f"1e-{power}") for power in range(11, 2, -1)]
GRID = Sweep(base=NINE_EPOCHS, grid={NORM: NINE_RATES})


def states(study):
    return Counter(map(study.state, study.trials))


def rates(study, numbers):
    return [study.trials[number].settings[NORM] for number in numbers]


@pytest.mark.parametrize("at_once", [1, 4])
def test_a_planted_optimum_is_found(bench, at_once):
    def score(experiment, epoch):
        return hill(experiment, epoch) * (1 if experiment.fusion.name == "dual" else 0.5)

    bench.score = score
    space = {NORM: Range(1e-9, 1, log=True), "fusion": ["high", "low", "fused", "dual"]}
    study = bench.run(search_of(space, trials=50), at_once=at_once)
    best = study.trials[study.finalists[0]].settings
    assert best["fusion"] == "dual" and 0.0005 < best[NORM] < 0.002
    # A random proposal is within a factor of ten with a chance of 2/9: 15 of 30 has p < .001.
    assert sum(1e-4 < trial.settings[NORM] < 1e-2 for trial in study.trials[20:]) >= 15
    assert study.epochs == bench.epochs < 50 * 9 / 2


@pytest.mark.parametrize("at_once", [1, 3])
def test_screening_keeps_a_third_at_each_rung(bench, at_once):
    study = bench.run(GRID, "--screen", "--confirm", 1, at_once=at_once)
    assert [len(trial.scores) for trial in study.trials] == [1] * 6 + [3, 3, 9]
    assert rates(study, study.finalists) == [0.001]
    assert study.epochs == bench.epochs == 9 * 1 + 3 * 2 + 1 * 6


def test_a_stopped_run_is_not_done_and_a_screening_frees_its_checkpoint(bench):
    study = bench.run(GRID, "--screen", "--confirm", 1)
    steps = [trial.step(bench.root) for trial in study.trials]
    assert [step.is_due() for step in steps] == [True] * 8 + [False]
    assert states(study) == {"stopped": 8, "finished": 1}
    assert {file.suffix for step in steps[:8] for file in step.work.iterdir()} == {".json"}

    # Two more finalists have to start again, and that is counted.
    study = bench.run(GRID, "--screen", "--confirm", 3)
    assert rates(study, study.finalists) == [1e-3, 1e-4, 1e-5]
    assert study.epochs == bench.epochs == 21 + 2 * 9


@pytest.mark.parametrize(
    ("epochs", "warmup", "rungs"),
    [(27, 0, [3, 9, 27]), (30, 5, [5, 10, 30]), (30, 12, [12, 12, 30]), (3, 5, [3, 3, 3])],
)
def test_rungs(epochs, warmup, rungs):
    assert rungs_for(epochs, warmup) == rungs


def test_no_trial_stops_within_its_warm_up(bench):
    study = bench.run(search_of({NORM: RATES, "train.warmup_epochs": 5}))
    assert {len(trial.scores) for trial in study.trials} == {5, 9}


@pytest.mark.parametrize(
    "definition",
    [
        search_of(trials=12),
        search_of({"lr": RATES, NORM: RATES}, trials=8),
        GRID,
        Sweep(base=NINE_EPOCHS, grid={"lr": [1e-4, 1e-3], NORM: NINE_RATES[-4:]}),
    ],
    ids=["search", "search of paces", "screening", "screening of paces"],
)
def test_kills_lose_no_trial_and_count_none_twice(tmp_path, corpus, definition):
    argv = ["--screen"] * isinstance(definition, Sweep)
    whole = Bench(tmp_path / "whole", corpus)
    expected = decisions(whole.run(definition, *argv))
    bench, kills = Bench(tmp_path / "killed", corpus), 0
    # Each start lasts for another number of moments: epochs, and either side of each write.
    for lifetime in itertools.cycle(range(1, 8)):
        moments = itertools.count(1)

        def moment(moments=moments, lifetime=lifetime):
            if next(moments) == lifetime:
                raise Killed

        bench.moment = moment
        try:
            study = bench.run(definition, *argv)
            break
        except Killed:
            kills += 1
    assert kills > 20
    assert decisions(study) == expected
    assert bench.trained == whole.trained and set(bench.trained.values()) == {1}
    assert study.epochs == bench.epochs


def test_the_same_budget_trains_nothing_and_a_larger_one_extends(bench):
    first = bench.run(search_of())
    spent = bench.epochs
    assert decisions(bench.run(search_of())) == decisions(first)
    assert decisions(bench.run(search_of(), "--trials", 4)) == decisions(first)
    assert bench.epochs == spent

    longer = bench.run(search_of(), "--trials", 15)
    assert len(longer.trials) == 15 and rates(longer, range(9)) == rates(first, range(9))
    assert set(bench.trained.values()) == {1} and longer.epochs == bench.epochs


def test_hours_are_counted_over_all_starts(bench):
    study = bench.run(search_of(), "--hours", 0.5)
    # An epoch takes a minute, and the longest way to a rung, which is finished, is six.
    assert 30 <= bench.epochs < 36 and study.seconds == 60 * bench.epochs
    assert decisions(bench.run(search_of(), "--hours", 0.5)) == decisions(study)
    bench.run(search_of(), "--hours", 1)
    assert 60 <= bench.epochs < 66


def test_a_second_study_reuses_the_store_and_decides_alike(bench):
    first = bench.run(search_of())
    spent = bench.epochs
    (bench.root / "runs" / "searches" / "study" / "study.json").unlink()
    assert decisions(bench.run(search_of())) == decisions(first)
    assert bench.epochs == spent


def test_a_grid_must_finish_a_stopped_trial_and_reuses_a_finished_one(bench, corpus):
    bench.run(GRID, "--screen", "--confirm", 1)
    grid = expand(GRID, "tiny", {})
    plan = plan_of(bench.root, corpus, grid, [SEED])
    assert [job.experiment.train.gradient_norm for job in plan.trainings] == NINE_RATES[:-1]


def test_settings_without_effect_are_not_in_a_trial(bench):
    space = {"lambda": [0, 1], "m": Range(2, 5), "loss": ["mse", "mae"], NORM: RATES}
    study = bench.run(search_of(space, trials=14))
    kinds = {(trial.settings["lambda"], *sorted(trial.settings)) for trial in study.trials}
    assert kinds == {(0, "lambda", NORM), (1, "lambda", "loss", "m", NORM)}
    assert {type(t.settings["m"]) for t in study.trials if "m" in t.settings} == {int}


def test_a_small_space_is_tried_once_through_less_what_is_excluded(bench):
    space = {"lambda": [0, 1], "m": Range(2, 4)}
    study = bench.run(search_of(space, exclude=[{"m": 3}]))
    assert sorted(t.name for t in study.trials) == ["lambda=0", "lambda=1,m=2", "lambda=1,m=4"]


def test_a_failure_is_tried_again_and_a_divergence_is_not(bench):
    calls = Counter()

    def score(experiment, epoch):
        calls[rate := experiment.train.gradient_norm] += 1
        if rate == 1e-4:
            raise FloatingPointError("the loss became nan")
        if rate == 1e-3 and calls[rate] == 1:
            raise OSError("the disk went away")
        return hill(experiment, epoch)

    bench.score = score
    study = bench.run(GRID, "--screen", "--confirm", 1)
    assert [study.state(trial) for trial in study.trials[-2:]] == ["diverged", "failed"]
    assert rates(study, study.finalists) == [1e-5]
    study = bench.run(GRID, "--screen", "--confirm", 1)
    assert rates(study, study.finalists) == [1e-3] and calls[1e-4] == 1


def test_cells_that_only_decode_differently_are_one_trial(bench):
    grid = Sweep(base=Experiment(epochs=9), grid={NORM: [1e-3, 1e-4], "beam": [1, 2, 3]})
    assert [t.settings for t in bench.run(grid, "--screen").trials] == [{NORM: 1e-3}, {NORM: 1e-4}]


def test_the_best_epoch_is_the_earliest_with_the_best_cider_or_else_the_last():
    curve = zip([0.2, 0.1, 0.3, 0.3], [0.5, 0.9, 0.4, math.pi], strict=True)
    history = [{"val_cider_d": cider, "val_bleu_4": bleu} for cider, bleu in curve]
    kept = [best_epoch(history[:n], Experiment())["val_bleu_4"] for n in (1, 2, 3, 4)]
    assert kept == [0.5, 0.5, 0.4, 0.4]
    assert best_epoch([{"epoch": 1}, {"epoch": 2}], Experiment()) == {"epoch": 2}


def test_a_trials_score_is_that_of_the_epoch_that_its_run_would_keep(bench):
    bench.score = lambda experiment, epoch: [0.2, 0.1, 0.3, 0.25][min(epoch, 4) - 1]
    (trial,) = bench.run(search_of(trials=1)).trials
    assert trial.scores == [0.2, 0.2, *[0.3] * 7]


def test_a_new_study_reuses_no_run_from_before_an_edit(bench, monkeypatch):
    before = {trial.keys["train"][0] for trial in bench.run(search_of()).trials}
    (bench.root / "runs" / "searches" / "study" / "study.json").unlink()
    pretend_edit(monkeypatch, "stage train")
    assert not before & {trial.keys["train"][0] for trial in bench.run(search_of()).trials}


def test_a_failure_between_two_rungs_counts_no_epoch_twice(bench):
    def score(experiment, epoch):
        if epoch == 8:
            raise OSError("the disk went away")
        return hill(experiment, epoch)

    bench.score = score
    bench.run(GRID, "--screen", "--confirm", 1)
    bench.score = hill
    study = bench.run(GRID, "--screen", "--confirm", 1)
    assert states(study)["finished"] and study.epochs == bench.epochs


def fast_then_low(experiment, epoch):
    """The higher the learning rate, the better the start. The end is best at 0.001, with `dual`."""
    start = math.log10(experiment.train.lr) + 6
    level = start if epoch <= 3 else 10 + hill(experiment, epoch)
    return level + (experiment.fusion.name == "dual") / 100


FUSIONS = ["high", "low", "fused", "dual"]


@pytest.mark.parametrize("at_once", [1, 5])
def test_a_screening_finishes_the_best_of_each_learning_rate(bench, at_once):
    bench.score = fast_then_low
    grid = Sweep(base=NINE_EPOCHS, grid={"lr": [1e-4, 1e-3, 1e-2, 1e-1], "fusion": FUSIONS})
    study = bench.run(grid, "--screen", at_once=at_once)
    finalists = [study.trials[number] for number in study.finalists]
    assert finalists[0].settings == {"lr": 1e-3, "fusion": "dual"}
    assert all(trial.finished and trial.settings["lr"] == 1e-3 for trial in finalists)
    # Four cells, two and one for each learning rate, and then three for the best of them.
    assert study.epochs == bench.epochs == 3 * (4 + 2 * 2 + 6) + (4 + 3 * 2 + 3 * 6)


@pytest.mark.parametrize(
    "pace",
    [
        {"lr": [1e-3, 1e-2]},
        {"train.batch_size": [4, 8]},
        {"train.warmup_epochs": [0, 2]},
        {"epochs": [4, 18]},
        {"train.weight_decay": [0, 1]},
        {"train.one_caption": [False, True]},
        {"encoder.lr": [1e-5, 1e-3]},
    ],
    ids=str,
)
def test_no_setting_of_the_pace_loses_at_an_early_rung(bench, pace):
    bench.score = lambda experiment, epoch: FUSIONS.index(experiment.fusion.name)
    grid = Sweep(base=NINE_EPOCHS, grid=pace | {"fusion": FUSIONS[:3]})
    study, ((key, values),) = bench.run(grid, "--screen", "--confirm", 1), pace.items()
    finished = [trial.settings for trial in study.trials if trial.finished]
    assert finished == [{key: value, "fusion": "fused"} for value in values]


@pytest.mark.parametrize("at_once", [1, 4])
def test_a_search_over_rates_halves_only_among_equal_ones(bench, at_once):
    bench.score = fast_then_low
    study = bench.run(search_of({"lr": RATES, "fusion": FUSIONS}, trials=60), at_once=at_once)
    by_rate = {}
    for trial in study.trials:
        by_rate.setdefault(trial.settings["lr"], []).append(trial)
    assert all(any(trial.finished for trial in own) for own in by_rate.values())
    assert all(study.trials[number].finished for number in study.finalists)
    assert 5e-4 < study.trials[study.finalists[0]].settings["lr"] < 2e-3
    # Led by the early scores, the later proposals would have the highest learning rates.
    assert statistics.median(trial.settings["lr"] for trial in study.trials[30:]) < 1e-2
    assert study.epochs < 0.55 * 60 * 9


def test_the_sampler_sees_no_score_of_a_stopped_trial(tmp_path, corpus):
    def proposed(shift):
        def score(experiment, epoch):
            return fast_then_low(experiment, epoch) + shift(experiment.train.lr) * (epoch <= 3)

        bench = Bench(tmp_path / str(shift(1)), corpus, score)
        study = bench.run(search_of({"lr": RATES, "fusion": FUSIONS}, trials=24))
        return [trial.settings for trial in study.trials]

    assert proposed(lambda rate: 0) == proposed(lambda rate: -2 * math.log10(rate) - 12)


def test_with_only_the_pace_to_search_every_trial_finishes(bench):
    assert states(bench.run(search_of({"lr": RATES}))) == {"finished": 9}


def test_a_decision_reads_and_writes_no_more_in_a_large_study(bench, monkeypatch):
    """Every look at a trial's state goes through `level`."""
    looks, level, costs = itertools.count(), SearchTrial.level.fget, []
    monkeypatch.setattr(SearchTrial, "level", property(lambda t: (next(looks), level(t))[1]))
    monkeypatch.setattr("aac.search.searcher._BEST_SHOWN", 2)
    monkeypatch.setattr("aac.search.searcher._LATEST_SHOWN", 8)
    whole_saves, changes = [], study_file(bench.root, NAME).with_name("changes.jsonl")
    bench.on_save = whole_saves.append
    bench.on_change = lambda study, trial: costs.append((next(looks), changes.stat().st_size))
    bench.run(search_of({"lr": RATES, NORM: RATES}, trials=90))
    steps = np.diff(costs, axis=0)
    early, late = steps[50:150].mean(axis=0), steps[-110:-10].mean(axis=0)
    assert len(steps) > 260 and len(whole_saves) == 2 and (late < 1.1 * early).all()


@pytest.mark.parametrize("warmup", [1, 3])
def test_a_screening_trains_no_epoch_twice_also_where_its_first_rungs_coincide(bench, warmup):
    base = Experiment({"train.warmup_epochs": warmup}, epochs=9)
    bench.run(Sweep(base=base, grid={NORM: [n / 3000 for n in range(1, 25)]}), "--screen")
    assert set(bench.trained.values()) == {1}


@pytest.mark.parametrize(("setting", "by_loss"), [(NORM, True), ("train.label_smoothing", False)])
def test_the_first_rung_goes_by_the_loss_where_losses_compare(bench, setting, by_loss):
    def value(experiment):
        return getattr(experiment.train, setting.removeprefix("train."))

    bench.score, bench.loss = lambda experiment, _: value(experiment), value
    sweep = Sweep(base=NINE_EPOCHS, grid={setting: [0.1, 0.2, 0.3]})
    study = bench.run(sweep, "--screen", "--confirm", 1)
    assert study.finalists == [0 if by_loss else 2]


@pytest.mark.parametrize("other", [{"fusion": "dual"}, {"decoder": "gpt2"}])
def test_a_loss_on_another_scale_is_not_compared(other):
    assert losses_compare([Experiment(), Experiment(fusion="low", decoder="gru")])
    assert not losses_compare([Experiment(), Experiment(other)])
