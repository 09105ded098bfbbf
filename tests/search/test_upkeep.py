"""`aac status` and `aac clean` on searches."""

from dataclasses import replace

import pytest

from aac import Sweep
from aac.store.drivers import driving
from aac.store.study import study_file
from tests.search.pretend import NAME, NINE_EPOCHS, NORM, Killed, hill, search_of
from tests.support import quick_plan, run_aac

GRID = Sweep(base=NINE_EPOCHS, grid={NORM: [1e-5, 1e-4, 1e-3]})


@pytest.fixture
def root(bench, corpus):
    manifest = quick_plan(bench.root, corpus, {"lambda": 0}, name=NAME).manifest
    replace(manifest, searched=True).save(bench.root)
    return bench.root


def test_status_of_a_search_that_is_under_way(bench, root):
    def score(experiment, epoch):
        if bench.epochs == 2:
            raise Killed
        return hill(experiment, epoch)

    bench.score = score
    with pytest.raises(Killed):
        bench.run(search_of())
    status, out, _ = run_aac("status", "--root", root)
    assert status == 0 and out.startswith("study: not running; its command continues it\n")
    assert "search trials: 6 not yet proposed, 2 paused, 1 waiting; about " in out
    assert "the confirmation waits for its finalists" in out

    with driving(root, NAME, 1), bench.study.trials[2].step(root).claim():
        out = run_aac("status", "--root", root)[1]
    assert "2 paused, 1 running" in out and "epoch 1 of 9, judged after 1" in out


def test_status_names_a_failed_trial(bench, root):
    def score(experiment, epoch):
        if experiment.train.gradient_norm == 1e-4:
            raise OSError("the disk went away")
        return hill(experiment, epoch)

    bench.score = score
    bench.run(GRID, "--screen", "--confirm", 1)
    status, out, _ = run_aac("status", "--root", root)
    assert status == 1 and "screening trials: 1 failed, 1 finished, 1 stopped\n" in out
    assert "2 confirming runs: 0 done" in out
    assert "failed   trial 1 train.gradient_norm=0.0001: OSError: the disk went away" in out


@pytest.mark.parametrize("replaced_by_a_grid", [False, True])
def test_clean_keeps_stopped_trials_until_the_search_is_forgotten(
    bench, root, corpus, replaced_by_a_grid
):
    folders = [trial.step(root).folder for trial in bench.run(search_of()).trials]
    if replaced_by_a_grid:
        quick_plan(root, corpus, {"lambda": 0}, name=NAME).manifest.save(root)
    assert run_aac("clean", "--yes", "--root", root)[1].startswith("Nothing to remove")
    assert run_aac("clean", "--forget", NAME, "--yes", "--root", root)[0] == 0
    assert not any(path.exists() for path in (*folders, study_file(root, NAME).parent))


def test_clean_removes_nothing_if_a_study_is_damaged(bench, root):
    folders = [trial.step(root).folder for trial in bench.run(search_of(trials=2)).trials]
    study_file(root, NAME).write_text("{")
    status, _, errors = run_aac("clean", "--yes", "--root", root)
    assert status == 2 and "is damaged" in errors and all(path.exists() for path in folders)
