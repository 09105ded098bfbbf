"""Start a Ray node with long time-outs and the user's home for its workers. Clean up on failure.

As a program it is `ray start`, with the same flags. Two of Ray's time-outs have no setting: the
raylet aborts if its agents take 15 s to name their ports, and the node is given up 30 s after the
raylet was launched. So the agents get their ports in advance, and the waiting is done here.
"""

import os
import signal
import socket
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aac.common.errors import InputError, exit_with
from aac.common.process_state import environment
from aac.execution.ray.isolation import USER_HOME
from aac.execution.waiting import waiting_for

#: To be run with a `daemon_environment`, and followed by flags.
RAY_START = [sys.executable, "-m", "aac.execution.ray.start", "--block", "--disable-usage-stats"]
#: How long each of Ray's processes may take to start.
START_SECONDS = 600

_DASHBOARD_TIME_OUT = "RAY_DASHBOARD_STARTUP_TIMEOUT_S"
#: The time-outs that do have a setting, beside Ray's defaults. A user's own value stands.
_TIME_OUTS = {
    "RAY_gcs_server_port_wait_time_s": START_SECONDS,  # 30, and 20 attempts to connect
    "RAY_gcs_rpc_server_connect_timeout_s": 60,  # 5
    "RAY_agent_register_timeout_ms": START_SECONDS * 1000,  # 30,000
    "RAY_worker_register_timeout_seconds": START_SECONDS,  # 60
    _DASHBOARD_TIME_OUT: START_SECONDS,  # 60
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": START_SECONDS,  # 30
}
#: Each is a parameter of the node, and names the file that an agent writes once it listens.
_AGENT_PORTS = (
    "metrics_agent_port",
    "metrics_export_port",
    "dashboard_agent_listen_port",
    "runtime_env_agent_port",
)
#: It is in the environment of every process of one start, so that orphans can be found too.
_MARK = "AAC_RAY_START"


class RayStartup(ExitStack):
    """A context manager around `ray.init` or `ray start` that wraps their steps to start a node.

    `daemons` is a `daemon_environment`. It is not applied to this process, whose other threads may
    be reading caches in the user's home.
    """

    def __init__(
        self, daemons: Mapping[str, str], say: Callable[[str], None], blocks: bool = False
    ) -> None:
        """`blocks` is for `ray start --block`, which goes on running once the node is up.

        Any other node is a sweep's private cluster, and starts only the daemons that a sweep uses.
        """
        super().__init__()
        self._daemons, self._say, self._blocks = {**daemons, _MARK: uuid.uuid4().hex}, say, blocks
        self._raylet_flags: list[str] = []

    def __enter__(self) -> "RayStartup":
        with ExitStack() as stack:
            self._wait = stack.enter_context(waiting_for("Python to import Ray", self._say))
            limits = {name: os.environ.get(name, str(value)) for name, value in _TIME_OUTS.items()}
            stack.enter_context(environment(limits))
            from ray._private import node, ray_constants, services

            self.push(stack.pop_all())
        # Ray reads this one on import, which may have been earlier.
        setattr(ray_constants, _DASHBOARD_TIME_OUT, int(limits[_DASHBOARD_TIME_OUT]))
        self._wrap(services, "start_ray_process", self._start_process)
        self._wrap(node.Node, "__init__", self._start_node)
        self._wrap(node.Node, "start_ray_processes", self._start_raylet)
        self._wrap(node.Node, "start_api_server", _start_api_server)
        if not self._blocks:
            self._wrap(node.Node, "start_head_processes", _start_private_head)
        return self

    def _wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        self.callback(setattr, owner, name, original)
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    def _start_process(
        self, start: Callable[..., Any], command: list[str], process_type: str, **options: Any
    ) -> Any:
        variables = self._daemons | (options.pop("env_updates", None) or {})
        # Workers and jobs inherit from the raylet, and libraries read the home as they are
        # imported. It is the dashboard server that needs the private one.
        if process_type == "raylet":
            variables["HOME"] = variables[USER_HOME]
            command = [*command, *self._raylet_flags]
        self._wait.what = f"Ray's {process_type.replace('gcs', 'GCS').replace('_', ' ')} to start"
        return start(command, process_type, env_updates=variables, **options)

    def _start_node(self, start: Callable[..., None], node: Any, *args: Any, **kwargs: Any) -> None:
        self._wait.what = "Ray to set up" if kwargs.get("head") else "Ray's head to answer"
        try:
            start(node, *args, **kwargs)
        except BaseException as error:
            _kill_marked(f"{_MARK}={self._daemons[_MARK]}")
            if getattr(node, "all_processes", None):
                node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
            if not isinstance(error, Exception):
                raise
            raise InputError(
                f"Ray did not start on {socket.gethostname()}, while waiting for "
                f"{self._wait.what}: {str(error).strip()}"
            ) from error
        self._wait.what = "Ray's first workers to start"
        if self._blocks:
            self.close()

    def _start_raylet(self, start: Callable[[Any], None], node: Any) -> None:
        from ray._raylet import get_port_filename  # type: ignore[attr-defined]

        session = Path(node.get_session_dir_path())
        files = [session / get_port_filename(node.node_id, name) for name in _AGENT_PORTS]
        with ExitStack() as ports:
            for name in _AGENT_PORTS:
                if not getattr(node._ray_params, name):
                    setattr(node._ray_params, name, _reserve_port(node.node_ip_address, ports))
            # Ray tells the raylet the other three, but this one only the agent.
            listen_port = node._ray_params.dashboard_agent_listen_port
            self._raylet_flags = [f"--dashboard_agent_listen_port={listen_port}"]
            start(node)
            self._await("Ray's raylet to register", partial(_is_registered, node), node)
            self._await("Ray's agents to start", lambda: all(map(Path.exists, files)), node)

    def _await(self, what: str, is_done: Callable[[], bool], node: Any) -> None:
        self._wait.what, deadline = what, time.monotonic() + START_SECONDS
        while not is_done():
            for name, process in node.dead_processes():
                if name in ("raylet", "gcs_server"):
                    last = _last_error_lines(Path(node.get_logs_dir_path()), name)
                    raise RuntimeError(f"its {name} ended with status {process.returncode}.{last}")
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"{START_SECONDS} s have passed. This machine or the disk that holds "
                    f"{sys.prefix} may be overloaded: try again when it is less busy."
                )
            time.sleep(0.05)


def _start_api_server(start: Callable[..., None], node: Any, **options: Any) -> None:
    """With the dashboard turned off, this server would only gather usage statistics."""
    if options.get("include_dashboard") is not False:
        start(node, **options)


def _start_private_head(start: Callable[[Any], None], node: Any) -> None:
    """It never scales, and trials write their own logs. `ray start` has flags for both."""
    node._ray_params.update(no_monitor=True, include_log_monitor=False)
    start(node)


def _reserve_port(address: str, held: ExitStack) -> int:
    """While it is held, the kernel gives it to nobody, but a server that names it can listen."""
    holder = held.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((address if address.startswith("127.") else "", 0))
    return holder.getsockname()[1]


def _is_registered(node: Any) -> bool:
    from ray._private import services

    try:
        services.get_node(node.gcs_address, node.node_id)
    except RuntimeError:
        return False
    return True


def _last_error_lines(logs: Path, process: str) -> str:
    """The logs may be deleted with the node. A raylet ends when one of its agents does."""
    words = []
    for file in (*logs.glob("*agent.err"), *logs.glob(f"{process}.err")):
        lines = file.read_text(errors="replace").splitlines()
        words += [line for line in lines if line.strip() and "[0x" not in line][-8:]  # no C++ stack
    return "".join(f"\n  {line}" for line in words)


def _kill_marked(mark: str) -> None:
    for file in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):  # it has ended, or is another user's
            if mark.encode() in file.read_bytes().split(b"\0"):
                os.kill(int(file.parent.name), signal.SIGKILL)


def _ray_start(flags: list[str]) -> int:
    """The caller has put a `daemon_environment` into this process's own."""
    say = partial(print, file=sys.stderr)
    with RayStartup({USER_HOME: os.environ[USER_HOME]}, say, blocks=True):
        from ray.scripts.scripts import cli

        return cli(["start", *flags], prog_name="ray")


if __name__ == "__main__":
    exit_with(lambda: _ray_start(sys.argv[1:]))
