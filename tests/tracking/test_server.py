"""A real `mlflow server`."""

import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from aac.tracking.backend import Backend, Unreachable
from aac.tracking.follower import Follower
from tests.end_to_end.shell import Shell, free_port
from tests.support import quick_plan, run_aac
from tests.tracking.stores import (
    contents,
    forward,
    http_server,
    mirror,
    mlflow_server,
)

pytestmark = pytest.mark.slow

ALL_RUNS = 3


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
    from mlflow.exceptions import MlflowException

    manifest = quick_plan(root, corpus, {"lambda": [0]}).manifest
    manifest.save(root)
    mirror(root, manifest)
    expected, port, seen, warnings = contents(root), free_port(), set(), []

    def lose_each_first_answer(request):
        reply = forward(request, port)
        repeated = (request.path, request.body) in seen
        seen.add((request.path, request.body))
        return reply if repeated or request.command == "GET" else None

    def repeat_each_creation(request):
        if request.path.endswith("/create"):
            forward(request, port)
        return forward(request, port)

    with mlflow_server(shell, served, port), http_server(lose_each_first_answer) as lossy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{lossy}")
        for _ in range(1 + len(expected)):  # MLflow never asks twice for an experiment or a run
            with pytest.raises((Unreachable, MlflowException)):
                mirror(root, manifest)
        mirror(root, manifest)
        with http_server(repeat_each_creation) as repeating:
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{repeating}")
            mirror(root, dataclasses.replace(manifest, name="repeated"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert contents(root) == contents(root, "repeated") == expected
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
