"""Join the Ray cluster at `RAY_ADDRESS`, or start a private one when there is work for it."""

import logging
import os
import secrets
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from aac.config.errors import InputError
from aac.config.offline import NO_REPORTING
from aac.sweep.isolation import LOOPBACK, daemon_environment
from aac.sweep.resources import Node, this_machine

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
# Ray's sockets lie about 70 bytes below its temporary folder, and a socket's path may have 107.
_LONGEST_TEMPORARY = 20
# Tune's messages between driver and trials are all that passes through the object store.
_OBJECT_STORE_BYTES = 256 * 2**20


class Cluster(ExitStack):
    """A context manager. A cluster that it started ends with it."""

    def __init__(self) -> None:
        super().__init__()
        self.address = os.environ.get("RAY_ADDRESS", "").strip()
        if self.address == "local":
            self.address = ""
        os.environ.update(NO_REPORTING if self.address else NO_REPORTING | LOOPBACK)
        self._connected = False

    def nodes(self) -> list[Node]:
        if not self.address:
            return [this_machine()]
        self.connect()
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(int(has.get("CPU", 0)), int(has.get("GPU", 0))) for has in alive]

    def connect(self) -> None:
        if not self._connected:
            self._join() if self.address else self._start()
            self._connected = True
            wind_down_on_sigterm()  # again: Ray has set a handler that exits on the spot

    def _join(self) -> None:
        remedy = "Start the head (cluster/local.sh), or unset RAY_ADDRESS for a private cluster."
        if "://" in self.address:
            raise InputError(
                f"RAY_ADDRESS={self.address} is for submitting jobs. Use `ray job submit -- "
                "python SWEEP.py`, or set it to the head's HOST:PORT on one of the cluster's nodes."
            )
        if self.address.startswith(("127.", "localhost:")):
            os.environ.update(LOOPBACK)
        if self.address != "auto" and not _listens(self.address):
            raise InputError(f"No Ray head answers at RAY_ADDRESS={self.address}. {remedy}")
        import ray
        from ray.exceptions import AuthenticationError

        try:
            ray.init(self.address, **_QUIET)
        except (ConnectionError, AuthenticationError) as error:
            raise InputError(f"Cannot join RAY_ADDRESS={self.address}: {error} {remedy}") from error
        self.callback(ray.shutdown)

    def _start(self) -> None:
        usual = tempfile.gettempdir()
        parent = usual if len(os.fsencode(usual)) <= _LONGEST_TEMPORARY else "/tmp"
        scratch = Path(tempfile.mkdtemp(prefix="aac-", dir=parent))
        self.callback(shutil.rmtree, scratch, ignore_errors=True)
        # A token of its own: other users of the machine stay out, and the user's is not touched.
        own = {"RAY_TMPDIR": str(scratch), "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.enter_context(_environment(own))
        import ray

        machine = this_machine()
        self.callback(ray.shutdown)
        with _environment(daemon_environment(scratch)):
            ray.init(
                "local",
                num_cpus=machine.cpus,
                num_gpus=machine.gpus,
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                **_QUIET,
            )


def wind_down_on_sigterm() -> None:
    """Make `ray job stop` and a scheduler's SIGTERM end a sweep as Ctrl-C does."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def _listens(address: str) -> bool:
    """Asked first, because Ray retries a dead address for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
