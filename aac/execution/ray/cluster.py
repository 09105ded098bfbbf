"""Join the Ray cluster at `RAY_ADDRESS`, or start a private one when there is work for it."""

import faulthandler
import logging
import math
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from aac.common.errors import InputError
from aac.common.process_state import NO_REPORTING, environment
from aac.execution.ray.isolation import LOOPBACK, daemon_environment, private_scratch
from aac.execution.ray.start import RayStartup
from aac.execution.waiting import waiting_for
from aac.planning.resources import OBJECT_STORE_BYTES, Node, own_share

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
#: Ray would start a worker for each CPU in advance, and Tune's trials can use none of them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
_REPEAT_SECONDS = 5


class Cluster(ExitStack):
    """A context manager. A cluster that it started ends with it."""

    def __init__(self) -> None:
        super().__init__()
        self.address = os.environ.get("RAY_ADDRESS", "").strip()
        if self.address == "local":
            self.address = ""
        # A driver that joins a cluster takes the address of the node that it runs on.
        os.environ.update(NO_REPORTING | LOOPBACK)
        self._connected = False

    def nodes(self) -> list[Node]:
        if not self.address:
            share = own_share()
            return [Node(share.cpus, share.gpus)]
        self.connect()
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(int(has.get("CPU", 0)), int(has.get("GPU", 0))) for has in alive]

    def make_ready(self, say: Callable[[str], None]) -> None:
        """Connect before work. A private cluster that is already up is not announced again."""
        if self.address or not self._connected:
            say("Joining the cluster" if self.address else "Starting Ray")
        self.connect(say)

    def connect(self, say: Callable[[str], None] = print) -> None:
        if not self._connected:
            if "ray" in sys.modules and sys.modules["ray"].is_initialized():
                raise InputError(
                    "This process has called ray.init(), and a sweep makes its own connection. "
                    "Call ray.shutdown() first, or run the sweep with local=True."
                )
            self.enter_context(_own_settings())
            connect = self._join if self.address else self._start
            connect(say)
            self._connected = True
            wind_down_on_sigterm()  # again: Ray has set a handler that exits on the spot

    def _join(self, say: Callable[[str], None]) -> None:
        remedy = "Start the head (cluster/local.sh), or unset RAY_ADDRESS for a private cluster."
        if "://" in self.address:
            raise InputError(
                f"RAY_ADDRESS={self.address} is for submitting jobs. Use `ray job submit -- "
                "python SWEEP.py`, or set it to the head's HOST:PORT on one of the cluster's nodes."
            )
        if self.address != "auto" and not _listens(self.address):
            raise InputError(f"No Ray head answers at RAY_ADDRESS={self.address}. {remedy}")
        import ray
        from ray.exceptions import AuthenticationError

        try:
            _forget_token()
            with waiting_for(f"the cluster at {self.address} to accept this sweep", say):
                ray.init(self.address, **_QUIET)
        except (ConnectionError, AuthenticationError) as error:
            raise InputError(f"Cannot join RAY_ADDRESS={self.address}: {error} {remedy}") from error
        self.callback(ray.shutdown)

    def _start(self, say: Callable[[str], None]) -> None:
        scratch = private_scratch()
        self.callback(shutil.rmtree, scratch, ignore_errors=True)
        # A token of its own: other users of the machine stay out, and the user's is not touched.
        own = {"RAY_TMPDIR": str(scratch), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.enter_context(environment(own))
        share = own_share()
        with RayStartup(daemon_environment(scratch) | _NO_SPARE_WORKERS, say):
            import ray

            self.callback(ray.shutdown)
            _forget_token()
            ray.init(
                "local",
                num_cpus=share.cpus,
                num_gpus=share.gpus,
                _memory=share.memory,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                **_QUIET,
            )


@contextmanager
def _own_settings() -> Iterator[None]:
    """Ray keeps some settings from when a user's program, or an earlier sweep, first used it."""
    constants = sys.modules.get("ray._private.ray_constants")
    with ExitStack() as undo:
        if constants:  # `LOOPBACK` has come too late
            undo.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
            vars(constants)["ENABLE_RAY_CLUSTER"] = False
        if not faulthandler.is_enabled():
            undo.callback(faulthandler.disable)
        # Where it finds no token at all, a thread of Ray's that is still ending aborts the process.
        file = os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token"
        if os.environ.get("RAY_AUTH_TOKEN") or Path(file).is_file():
            undo.callback(_forget_token)
        else:
            undo.callback(_forget_token_at_next_init)
        yield


def _forget_token_at_next_init() -> None:
    """Or else the program's own `ray.init()` would make no token for the cluster that it starts."""
    if worker := sys.modules.get("ray._private.worker"):
        ensure_token = worker.ensure_token_if_auth_enabled

        def once(*arguments: Any, **options: Any) -> None:
            vars(worker)["ensure_token_if_auth_enabled"] = ensure_token
            _forget_token()
            ensure_token(*arguments, **options)

        vars(worker)["ensure_token_if_auth_enabled"] = once


def _forget_token() -> None:
    if raylet := sys.modules.get("ray._raylet"):
        raylet.AuthenticationTokenLoader.instance().reset_cache()


def is_lost(node_id: str) -> bool:
    """The node itself is asked: its workers are missed some seconds before Ray gives it up."""
    import ray

    return not any(
        node["Alive"] and _listens(f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}")
        for node in ray.nodes()
        if node["NodeID"] == node_id
    )


def wind_down_on_sigterm() -> None:
    """Make `ray job stop` and a scheduler's SIGTERM end a sweep as Ctrl-C does."""
    last = -math.inf

    def interrupt(number: int, frame: object) -> None:
        # A scheduler signals every process, and a parent passes it on: one stop, received twice.
        nonlocal last
        if time.monotonic() - last > _REPEAT_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, interrupt)


def _listens(address: str) -> bool:
    """Ray would retry a dead address for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True
