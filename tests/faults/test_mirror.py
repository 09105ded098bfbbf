"""A real sweep whose real `mlflow server` is down, comes up, and then hangs."""

import os
import signal
import time
from contextlib import ExitStack, suppress

import pytest

from tests.end_to_end.shell import PATIENCE, free_port, wait_for
from tests.faults.lab import EPOCHS, TRIALS
from tests.support import mlflow_runs, run_aac
from tests.tracking.stores import contents, mlflow_server, snapshot

pytestmark = pytest.mark.slow

SECRET = "zebra-gallop"


def test_training_outlasts_mlflow_and_the_mirror_catches_up(
    lab, undisturbed, tmp_path, monkeypatch
):
    port, served = free_port(), tmp_path / "served"
    served.mkdir()
    uri = f"http://me:{SECRET}@127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    def first_epochs():
        time.sleep(0.5)
        with suppress(AttributeError):  # there is no experiment yet
            runs = mlflow_runs(lab.root, "study").values()
            found = [run.info for run in runs if "loss" in run.data.metrics]
            return found if len(found) == 2 else None

    command = lab.sweep()
    with ExitStack() as stack:
        with lab.holding("epoch 2"):
            sweep = stack.enter_context(
                lab.start(*command, MLFLOW_TRACKING_URI=uri, MLFLOW_LOGGING_LEVEL="DEBUG")
            )
            lab.held("epoch 2", 2, sweep)
            wait_for(lambda: "Training goes on" in sweep.output(), sweep)
            server = stack.enter_context(mlflow_server(lab, served, port))
            live = wait_for(first_epochs, sweep)
            os.killpg(server.pid, signal.SIGSTOP)
        try:
            assert sweep.wait(PATIENCE) == 0, sweep.output()
        finally:
            os.killpg(server.pid, signal.SIGCONT)
        assert "`aac sync` catches it up" in sweep.output()
        assert run_aac("sync", "--root", lab.root)[0] == 0
        caught_up, runs = contents(lab.root), mlflow_runs(lab.root, "study").values()
        printed = sweep.output() + server.output()

    assert lab.results() == undisturbed and not lab.repeated()
    assert [info.status for info in live] == ["RUNNING"] * 2
    assert {info.run_id for info in live} < {run.info.run_id for run in runs}
    assert [run["status"] for run in caught_up.values()] == ["FINISHED"] * (1 + 2 + TRIALS)
    assert "tables.tex" in caught_up["report"]["files"]
    for (config, seed), (row, _) in ((k, v) for k, v in undisturbed.items() if len(k) == 2):
        points = caught_up[f"{config} seed {seed}"]["points"]
        assert [step for name, step, _ in points if name == "loss"] == list(range(1, EPOCHS + 1))
        assert [value for name, _, value in points if name == "test_bleu_1"] == [
            float(row["bleu_1"])
        ]
    assert "Traceback" not in printed and SECRET not in printed
    assert [path for path, held in snapshot(tmp_path).items() if SECRET.encode() in held] == []
