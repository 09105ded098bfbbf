"""A search's trials in MLflow. Their scores are planted, so the expected curves are known."""

import shutil
from dataclasses import replace

import pytest

from aac import Sweep
from aac.common.files import write_json
from aac.store.drivers import driving
from aac.store.study import load_study, study_file
from aac.tracking.backend import Backend
from aac.tracking.follower import Follower
from aac.tracking.mirror import Mirror
from aac.tracking.reader import MirrorReader
from tests.search.pretend import NAME, NINE_EPOCHS, NORM, Bench, Killed
from tests.support import mlflow_runs, quick_plan, run_aac
from tests.tracking.stores import contents

#: By learning rate, the score after each epoch. Trials are judged after epochs 1, 3 and 9.
SCORES = {
    0.001: [0.1, 0.9, 0.9],
    0.002: [0.4, 0.3, 0.5, 0.6, 0.7, 0.8, 0.6, 0.6, 0.6],
    0.003: [],
}
GRID = Sweep(base=NINE_EPOCHS, grid={NORM: list(SCORES)})


def planted(experiment, epoch):
    if not SCORES[experiment.train.gradient_norm]:
        raise FloatingPointError("the loss is nan")
    return SCORES[experiment.train.gradient_norm][epoch - 1]


@pytest.fixture
def bench(tmp_path, finished, corpus):
    shutil.copy(finished / "mlflow.db", tmp_path)
    return Bench(tmp_path, corpus, planted)


@pytest.fixture
def manifest(bench, corpus):
    manifest = replace(quick_plan(bench.root, corpus, {"lambda": [0]}).manifest, searched=True)
    manifest.save(bench.root)
    return manifest


def screen(bench):
    return bench.run(GRID, "--screen", "--confirm", 1)


def sync(root):
    assert run_aac("sync", "--root", root) == (0, "study: up to date\n", "")
    return contents(root)


def curve(run, name):
    return [value for metric, _, value in run["points"] if metric == name]


def states(root):
    runs = mlflow_runs(root, NAME)
    return {name: run.info.status for name, run in runs.items() if name != "report"}


def test_trials_show_live_and_stopped_ones_are_marked(bench, manifest):
    live, seen = Mirror(Backend(bench.root), manifest), []

    def follow(trial, reused=False):
        live.update([trial.label], running=True)
        seen.append(states(bench.root))

    bench.epoch_ended = bench.trial_moved = follow
    study = screen(bench)
    assert seen[0] == {"search": "RUNNING", "trial 0": "RUNNING"}
    assert seen[1] == {"search": "RUNNING", "trial 0 (paused)": "KILLED"}
    assert [each.get("trial 1") for each in seen[-3:]] == ["RUNNING", "RUNNING", "FINISHED"]
    first = mlflow_runs(bench.root, NAME)["trial 1"].info.run_id

    Follower(bench.root, manifest, pytest.fail).close()
    assert states(bench.root) == {
        "search": "FINISHED",
        "trial 0 (stopped)": "KILLED",
        "trial 1": "FINISHED",
        "trial 2 (diverged)": "FAILED",
    }
    shown = contents(bench.root)
    stopped, best = shown["trial 0 (stopped)"], shown["trial 1"]
    assert stopped["tags"]["state"] == "stopped" and "finalist" not in stopped["tags"]
    assert stopped["params"][NORM] == "0.001" and curve(stopped, "val_cider_d") == [0.1]
    assert best["tags"]["finalist"] == "true" and best["parent"] == "search"
    assert curve(best, "val_cider_d") == SCORES[0.002]
    assert curve(best, "kept_val_cider_d") == [0.4, 0.4, 0.5, 0.6, 0.7, 0.8, 0.8, 0.8, 0.8]
    assert "the loss is nan" in shown["trial 2 (diverged)"]["tags"]["failure"]
    assert MirrorReader(Backend(bench.root).uri).sweeps([])[0].manifest.study == study

    client = Backend(bench.root).client()
    client.rename_experiment(client.get_run(first).info.experiment_id, "live")
    assert sync(bench.root) == shown
    assert client.get_run(first).info.lifecycle_stage == "active"


def test_a_killed_search_leaves_nothing_running_and_its_runs_go_on(bench, manifest):
    def die_in_the_second_rung():
        if bench.epochs == 3:
            raise Killed

    bench.moment = die_in_the_second_rung
    with pytest.raises(Killed):
        screen(bench)
    Mirror(Backend(bench.root), manifest).update(None, running=True)
    first = mlflow_runs(bench.root, NAME)["trial 1"].info
    assert first.status == "RUNNING"
    another = replace(manifest, name="another", searched=False)
    Follower(bench.root, another, pytest.fail).close()
    assert states(bench.root) == {
        "search": "KILLED",
        "trial 0 (paused)": "KILLED",
        "trial 1 (interrupted)": "KILLED",
        "trial 2 (diverged)": "FAILED",
    }
    bench.moment = lambda: None
    screen(bench)
    assert curve(sync(bench.root)["trial 1"], "val_cider_d") == SCORES[0.002]
    assert mlflow_runs(bench.root, NAME)["trial 1"].info.run_id == first.run_id


def test_a_trial_shows_only_the_epochs_that_the_search_judged(bench, manifest):
    history = screen(bench).trials[0].step(bench.root).work / "history.json"
    for scores, shown in ([0.1, 0.9, 0.9], [0.1]), ([0.2, 0.9], []):
        write_json(history, [{"epoch": n, "val_cider_d": s} for n, s in enumerate(scores, 1)])
        stopped = sync(bench.root)["trial 0 (stopped)"]
        assert curve(stopped, "val_cider_d") == shown
        assert curve(stopped, "kept_val_cider_d") == [0.1]

    study = load_study(bench.root, NAME)
    study.trials[0].scores = [0.2]
    study.save(bench.root, NAME)
    assert curve(sync(bench.root)["trial 0 (stopped)"], "kept_val_cider_d") == [0.2]
    study_file(bench.root, NAME).unlink()
    assert all(name.endswith(" (earlier plan)") for name in set(sync(bench.root)) - {"report"})


def test_a_driver_that_has_searched_is_at_work_again_while_it_confirms(bench, manifest):
    history = manifest.configurations[0].runs[0].steps(bench.root)[0].work / "history.json"
    with driving(bench.root, NAME, 1):
        Follower(bench.root, manifest, pytest.fail).close()
        write_json(history, [{"epoch": 1, "seconds": 1.0}])
        confirming = Follower(bench.root, manifest, pytest.fail)
        status = sync(bench.root)["lambda=0 seed 0"]["status"]
        confirming.close()
    assert status == "RUNNING" and set(states(bench.root).values()) == {"KILLED"}
