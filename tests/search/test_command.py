"""A search file as a command, up to the point where it would start Ray."""

import json
import shutil
from dataclasses import replace

import pytest

from aac import Experiment, Range, Sweep
from aac.planning.resources import Node
from aac.store.lease import Lease
from aac.store.manifest import load_manifests
from aac.store.study import study_file
from tests.search.pretend import NAME, NINE_EPOCHS, NORM, RATES, hill, search_of

GRID = Sweep(base=NINE_EPOCHS, grid={"lr": [1e-5, 1e-4, 1e-3]})


@pytest.fixture
def run(tmp_path, corpus_folder, monkeypatch, capsys):
    monkeypatch.setattr("aac.planning.resources.this_machine", lambda: Node(2, 0))
    monkeypatch.setattr("aac.execution.ray.cluster.Cluster._start", None)

    def command(definition, *flags, root=tmp_path, data=corpus_folder):
        usual = ["--data", data, "--size", "tiny", "--root", root, "--name", NAME]
        with pytest.raises(SystemExit) as stop:
            definition.main([str(flag) for flag in (*usual, *flags)])
        return stop.value.code, *capsys.readouterr()

    return command


def test_a_dry_run_says_what_is_searched_and_writes_nothing(run, tmp_path):
    status, out, _ = run(search_of(), "--dry-run", "--confirm", 1)
    assert status == 0 and "space   train.gradient_norm 1e-05 to 0.1 (log)\n" in out
    assert "a third go on after epochs 1 and 3 of 9" in out
    # Nine trials of one epoch, three of two more, and one of six more.
    assert "about 21 epochs in all, against 81 without halving" in out
    assert "GPU memory (estimate): up to" in out
    # And three seeds each of the finalist and the baseline.
    assert out.endswith("15 trials: 0 done, 15 to run\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("definition", "flags", "message"),
    [
        (search_of({"lr": Range(0.1, 0.1)}), "", "is empty. Widen it"),
        (search_of({"lr": Range(0.1, 0.01)}), "", "is reversed. Put the lower end first"),
        (search_of({"lambda": Range(0, 1, log=True)}), "", "cannot include. Start it above zero"),
        (search_of({"lambda": Range(-1, 1, log=True)}), "", "a log scale cannot include"),
        (search_of({"lr": Range(0.1, float("nan"))}), "", "lr: Range(0.1, nan)"),
        (search_of({"m": Range(2, 3.5)}), "", "whole number"),
        (search_of({"loss": Range(0, 1)}), "", "Give it a list of choices"),
        (search_of({"lr": (0.01, 0.1)}), "", "Write Range(0.01, 0.1) or [0.01, 0.1]"),
        (search_of({"lr": [RATES]}), "", "Range inside a list"),
        (search_of({"lr": []}), "", "is empty. Give it a value"),
        (search_of({"lamda": [0, 1]}), "", "Did you mean 'lambda'?"),
        (search_of({"beam": [1, 2]}), "", "Nothing in the search's space changes what is trained"),
        (search_of({"train.tokens": ["words", "characters"]}), "", "cannot be compared"),
        (search_of(metric="test_cider_d"), "", "test split"),
        (search_of(metric="bleu_4"), "", "such as metric='val_bleu_4'"),
        (search_of(metric="val_meteor"), "", "not computed after each epoch"),
        (search_of(metric="val_cider"), "", "Did you mean 'val_cider_d'?"),
        (search_of(trials=None), "", "no budget"),
        (search_of(trials=0), "", "trials=0"),
        (search_of(), "--hours 0", "hours=0"),
        (search_of(), "--confirm 0", "confirm=0"),
        (search_of(), "--seeds 0 1000003", "confirm them on other seeds"),
        (search_of(), "--set train.merge_validation=true", "no validation score to compare"),
        (search_of(), "--screen", "this file is a search"),
        (GRID, "--trials 3", "this file is a grid"),
        (GRID, "--confirm 2", "Add --screen"),
        (GRID, "--screen --set lr=0.1", "nothing to choose from"),
    ],
)
def test_bad_input_is_one_message_before_any_work(run, tmp_path, definition, flags, message):
    status, _, errors = run(definition, *flags.split())
    assert status == 2 and message in errors and len(errors.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("definition", "flags", "message"),
    [
        (
            search_of({NORM: Range(1e-4, 1e-1, log=True)}),
            "",
            "norm was from 1e-05 to 0.1 (log), and is now from 0.0001 to 0.1 (log)",
        ),
        (search_of({NORM: RATES, "m": [3, 2]}), "", "m was not set, and is now one of 2, 3"),
        (search_of(), "--set epochs=10", "epochs was fixed at 9, and is now fixed at 10"),
        (search_of(metric="val_bleu_4"), "", "metric was val_cider_d, and is now val_bleu_4"),
        (search_of(exclude=[{"m": 3}]), "", "exclude was empty, and is now m=3"),
        (GRID, "--screen", "it was a search, not a screened grid"),
    ],
)
def test_a_changed_search_is_explained_and_the_study_is_kept(
    run, bench, definition, flags, message
):
    bench.run(search_of(trials=2))
    stored = study_file(bench.root, NAME).read_bytes()
    status, _, errors = run(definition, *flags.split())
    assert status == 2 and message in errors and "another --name" in errors
    assert study_file(bench.root, NAME).read_bytes() == stored


@pytest.mark.parametrize(
    ("split", "refused"), [("development", True), ("validation", True), ("evaluation", False)]
)
def test_only_the_test_captions_may_change(run, bench, corpus_folder, tmp_path, split, refused):
    bench.run(search_of(trials=2))
    data = shutil.copytree(corpus_folder, tmp_path / "edited")
    captions = data / f"clotho_captions_{split}.csv"
    captions.write_text(captions.read_text("utf-8").replace(" then ", " and later "), "utf-8")
    status, _, errors = run(search_of(trials=2), "--dry-run", data=data)
    assert (status, "other clips or captions" in errors) == (2 * refused, refused)


def test_a_moved_root_keeps_its_trials(run, bench, tmp_path_factory):
    bench.run(search_of())
    moved = shutil.move(bench.root / "runs", tmp_path_factory.mktemp("moved") / "runs").parent
    assert run(search_of(), "--dry-run", root=moved)[1].endswith("21 trials: 9 done, 12 to run\n")
    bench.root = moved
    study = bench.run(search_of(), "--trials", 18)
    assert len(study.trials) == 18 and set(bench.trained.values()) == {1}


def test_a_newer_study_is_refused(run, bench):
    bench.run(search_of(trials=2))
    path = study_file(bench.root, NAME)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    status, _, errors = run(search_of())
    assert status == 2 and "format 99" in errors and "Upgrade" in errors


def test_a_study_has_one_driver(run, bench):
    with Lease(study_file(bench.root, NAME).parent, patience=0):
        status, _, errors = run(search_of())
    assert status == 2 and "is being run by process" in errors


@pytest.fixture
def confirmed(run, bench, monkeypatch):
    """What would be confirmed after a made-up search: by configuration, settings and seeds."""
    monkeypatch.setattr("aac.search.command._Command._search", lambda *_: None)
    monkeypatch.setattr("aac.execution.runner.Follower", lambda *_, **__: None)
    monkeypatch.setattr("aac.execution.runner.PlanRunner.run", lambda *_: None)
    monkeypatch.setattr("aac.cli.sweep._report", lambda plan: None)

    def plan(definition, *flags):
        bench.run(definition, *flags)
        assert run(definition, *flags)[0] == 0
        return load_manifests(bench.root, [NAME])[0]

    return plan


def test_the_best_and_the_baseline_are_confirmed_on_fresh_seeds(confirmed):
    manifest = confirmed(GRID, "--screen", "--confirm", 1)
    assert manifest.baseline == "lr=1e-05"
    seeds = {each.name: [run.seed for run in each.runs] for each in manifest.configurations}
    assert seeds == {"lr=1e-05": [0, 1, 2], "lr=0.001": [0, 1, 2]}
    searched = {trial.keys["train"][0] for trial in manifest.study.trials}
    assert not searched & {run.train for each in manifest.configurations for run in each.runs}


def test_a_winning_setting_that_no_row_is_named_by_is_in_the_notes(confirmed, bench):
    bench.score = lambda experiment, epoch: experiment.proxy.weight * experiment.stage1.m
    search = search_of({"lambda": [0, 1], "m": [2, 3]}, baseline={"lambda": 0}, confirm=1)
    manifest = confirmed(search)
    assert [each.name for each in manifest.configurations] == ["lambda=0", "lambda=1"]
    assert any(note.endswith("have an effect: m=3.") for note in manifest.notes)


def test_finalists_keep_their_settings_and_the_baseline_its_own(confirmed):
    space = {"lr": [1e-5, 1e-4, 1e-3], "lambda": 1, "beam": [1, 2]}
    search = search_of(space, baseline={"lambda": 0}, confirm=2)
    manifest = confirmed(replace(search, base=Experiment(epochs=9, lr=0.5, beam=4)))
    paths = ("train.lr", "proxy.weight", "decode.beam")
    baseline, *finalists = [tuple(map(c.settings.get, paths)) for c in manifest.configurations]
    assert baseline == (0.5, 0, 4) and manifest.baseline == manifest.configurations[0].name
    assert finalists == [(1e-3, 1, 1), (1e-3, 1, 2), (1e-4, 1, 1), (1e-4, 1, 2)]


def test_an_excluded_way_to_decode_is_left_out_of_the_confirmation(confirmed):
    space = {"lr": [1e-4, 1e-3], "beam": [1, 2, 3]}
    manifest = confirmed(search_of(space, exclude=[{"beam": 3}], confirm=1))
    assert len(manifest.study.trials) == 2
    assert [each.settings["decode.beam"] for each in manifest.configurations[1:]] == [1, 2]


@pytest.mark.parametrize("screen", [False, True])
def test_a_faulty_corner_never_stops_a_search(run, bench, monkeypatch, screen):
    def score(experiment, epoch):
        if experiment.train.batch_size == 512:
            raise OSError("out of memory")
        return hill(experiment, epoch)

    def run_on_bench(command, searcher, scheduler):
        while True:
            work = scheduler.take()
            for job in scheduler.features:
                scheduler.shared_ended(job.step, None)
            if not (work := work or scheduler.take()):
                return
            scheduler.ended(work, bench.train(work, searcher))

    bench.score = score
    monkeypatch.setattr("aac.search.command._Command._carry_out", run_on_bench)
    monkeypatch.setattr("aac.execution.runner.PlanRunner.run", lambda *_: None)
    monkeypatch.setattr("aac.cli.sweep._report", lambda plan: None)
    monkeypatch.setattr("aac.tracking.follower.Follower._follow", lambda _: None)
    space = {"train.batch_size": [512, 16], "lr": [n / 1e4 for n in range(1, 8)]}
    definition = replace(GRID, grid=space) if screen else search_of(space, trials=14)
    for _ in range(2):
        status, printed, errors = run(definition, *["--screen"] * screen)
        assert status == 1 and "7 of the search's 14 trials failed" in errors
        assert "Stopped early" not in errors and "Confirming trial" in printed
