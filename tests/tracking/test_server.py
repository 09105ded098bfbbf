"""A real `mlflow server`, and real sweeps."""

import dataclasses
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from aac.tracking.backend import Backend
from aac.tracking.follower import Follower
from aac.tracking.mirror import mirror
from tests.end_to_end.shell import PATIENCE, Shell, free_port, wait_for
from tests.support import QUICK_FLAGS, mlflow_runs, quick_plan, read_csv, run_aac
from tests.tracking.conftest import GRID
from tests.tracking.stores import (
    contents,
    forward,
    http_server,
    mlflow_server,
    snapshot,
)

pytestmark = pytest.mark.slow

SECRET = "zebra-gallop"
STEPS_PER_EPOCH = 4
ALL_RUNS = 3
# Its trials make as many steps as the file at $GATE allows, so a fault comes mid-run anywhere.
GATED_SWEEP = """
import os, pathlib, time
from torch import nn
from aac import Sweep, plugin

@plugin("loss")
class Gate(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.steps = 0

    def forward(self, batch):
        self.steps += 1
        while self.steps > int(pathlib.Path(os.environ["GATE"]).read_text() or 0):
            time.sleep(0.05)
        return batch.logits.sum() * 0

if __name__ == "__main__":
    Sweep(grid={"extra_loss": [Gate]}).main()
"""


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def served(finished, tmp_path):
    """The server's folder. Its database is ready-made, which saves seconds."""
    (tmp_path / "served").mkdir()
    shutil.copy(finished / "mlflow.db", tmp_path / "served")
    return tmp_path / "served"


def test_lost_answers_and_two_drivers_on_one_server_leave_no_duplicates(
    root, corpus, shell, served, monkeypatch
):
    manifest = quick_plan(root, corpus, GRID).manifest
    manifest.save(root)
    mirror(root, manifest)
    expected, port, seen, warnings = contents(root), free_port(), set(), []

    def lose_each_first_answer(request):
        reply = forward(request, port)
        repeated = (request.path, request.body) in seen
        seen.add((request.path, request.body))
        return reply if repeated or request.command == "GET" else None

    with mlflow_server(shell, served, port), http_server(lose_each_first_answer) as lossy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{lossy}")
        mirror(root, manifest)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert contents(root) == expected
        assert sum(path.endswith("runs/create") for path, _ in seen) == len(expected)

        shutil.rmtree(served / "files")
        assert run_aac("sync", "--root", root)[0] == 0 and contents(root) == expected

        shared = dataclasses.replace(manifest, name="shared")
        with ThreadPoolExecutor() as drivers:
            list(drivers.map(mirror, [root] * 2, [shared] * 2))
        client = Backend(root).client()
        experiment = client.get_experiment_by_name("shared").experiment_id
        assert len(client.search_runs([experiment], run_view_type=ALL_RUNS)) == len(expected)
        following = Follower(root, manifest, warnings.append)
    following.close()
    assert "`aac sync` catches it up" in warnings[-1]


def test_a_sweep_outlasts_a_server_that_starts_late_and_then_hangs(
    shell, served, finished, corpus_folder, tmp_path, monkeypatch
):
    gate, port = tmp_path / "gate", free_port()
    (shell.folder / "gated.py").write_text(GATED_SWEEP)
    (tmp_path / "bash").symlink_to(shutil.which("bash"))  # all that Ray needs; Java is slow
    shell.environment |= {"PATH": f"{Path(sys.executable).parent}:{tmp_path}", "JAVA_HOME": ""}
    shell.environment |= {"GATE": str(gate)}
    command = ["python", "gated.py", "--name", "study", "--data", corpus_folder, "--size", "tiny"]
    command += [*QUICK_FLAGS, "--seeds", "0", "1", "--gpus-per-trial", "0"]
    uri = f"http://me:{SECRET}@127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    def shows_an_epoch():
        with suppress(AttributeError):  # there is no experiment yet
            runs = mlflow_runs(shell.folder, "study").values()
            return any(run.info.status == "RUNNING" and "loss" in run.data.metrics for run in runs)

    gate.write_text(str(STEPS_PER_EPOCH + 1))
    with shell.start(*command, MLFLOW_TRACKING_URI=uri, MLFLOW_LOGGING_LEVEL="DEBUG") as sweep:
        wait_for(lambda: "Training goes on" in sweep.output(), sweep)
        with mlflow_server(shell, served, port) as server:
            wait_for(lambda: time.sleep(0.5) or shows_an_epoch(), sweep)
            os.killpg(server.pid, signal.SIGSTOP)
            try:
                gate.write_text("1000")
                assert sweep.wait(PATIENCE) == 0, sweep.output()
            finally:
                os.killpg(server.pid, signal.SIGCONT)
            assert "`aac sync` catches it up" in sweep.output()
            assert run_aac("sync", "--root", shell.folder)[0] == 0
            caught_up = contents(shell.folder)
            printed = sweep.output() + server.output()

    assert {run["status"] for run in caught_up.values()} == {"FINISHED"} and len(caught_up) == 4
    assert "tables.tex" in caught_up["report"]["files"]
    curves = [[p[1] for p in run["points"] if p[0] == "loss"] for run in caught_up.values()]
    assert sorted(curves) == [[], [], [1, 2, 3], [1, 2, 3]]
    assert "Traceback" not in printed and SECRET not in printed
    assert [path for path, held in snapshot(tmp_path).items() if SECRET.encode() in held] == []

    (tmp_path / "calm").mkdir()
    shutil.copy(finished / "mlflow.db", tmp_path / "calm")
    shell.run(*command, "--root", tmp_path / "calm")
    assert tables(shell.folder) == tables(tmp_path / "calm")


def tables(root):
    """All but how long things took."""
    folder = root / "reports" / "study"
    runs = read_csv(folder / "runs.csv")
    untimed = [{k: v for k, v in run.items() if not k.endswith("seconds")} for run in runs]
    return untimed, [(folder / name).read_bytes() for name in ("summary.csv", "tables.tex")]
