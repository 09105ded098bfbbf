"""Commands as a user types them, in a folder and a home of their own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.end_to_end.shortcuts import give_features, programs_but_java
from tests.support import PROJECT

PATIENCE = 900
#: For a head that takes no `ray job submit`. The dashboard is about ten processes.
NO_DASHBOARD = "--include-dashboard=false"
# Each of pytest's processes has ports of its own. They lie above those of Ray's workers, and below
# those that the kernel hands out, so that nothing takes one before its server has started.
_FIRST_PORT = 20_000 + 500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 25)
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 500))


class Shell:
    def __init__(self, folder, java=True, features_of=None):
        """`features_of` is a corpus whose features are already under the project's folder."""
        self.folder, self.home = folder / "project", folder / "home"
        self.home.mkdir()
        for name in ("sweeps", "cluster"):
            shutil.copytree(PROJECT / name, self.folder / name)
        if features_of:
            give_features(self.folder, features_of)
        programs = os.environ["PATH"] if java else str(programs_but_java(os.environ["PATH"]))
        # Ray's sockets need a short path, and a private one keeps other clusters out of sight.
        self._ray = tempfile.TemporaryDirectory(
            prefix="aac-", dir="/tmp", ignore_cleanup_errors=True
        )
        inherited = {key: value for key, value in os.environ.items() if "RAY_AUTH" not in key}
        self.environment = inherited | {
            "HOME": str(self.home),
            "RAY_TMPDIR": self._ray.name,
            "VIRTUAL_ENV": sys.prefix,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), programs]),
        }
        if not java:
            self.environment["JAVA_HOME"] = ""

    def run(self, *command, status=0, **variables):
        """A command's output and errors together."""
        with self.start(*command, **variables) as process:
            assert process.wait(PATIENCE) == status, process.output()
            return process.output()

    @contextmanager
    def start(self, *command, **variables):
        """A running command. What is left of it afterwards is ended, by process id."""
        with tempfile.NamedTemporaryFile() as log:
            process = subprocess.Popen(
                [str(part) for part in command],
                cwd=self.folder,
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=0,
                # Tests that run in the background inherit an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            # Tests reap the leader. While this member is not reaped, the group's id stays ours.
            anchor = subprocess.Popen(["/bin/true"], process_group=process.pid)
            process.output = lambda: Path(log.name).read_text(encoding="utf-8")
            try:
                yield process
            finally:
                family = descendants(process) if process.poll() is None else []
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(60)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                os.killpg(process.pid, signal.SIGKILL)
                anchor.wait()

    @contextmanager
    def head(self, *flags):
        """`cluster/local.sh` on free ports. `process.address` is the cluster's."""
        port = free_port()
        ports = [f"--port={port}", f"--dashboard-port={free_port()}"]
        ports += [f"--dashboard-agent-listen-port={free_port()}"]
        ports += [f"--ray-client-server-port={free_port()}"]
        ports += ["--min-worker-port=0", "--max-worker-port=0"]
        usual = {flag.partition("=")[0]: flag for flag in ["--num-cpus=2", *ports, *flags]}
        with self.start("cluster/local.sh", *usual.values()) as process:
            wait_for(lambda: "--block" in process.output(), process)
            process.address = f"127.0.0.1:{port}"
            yield process


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("this process has used all its ports")


def wait_for(condition, process):
    """The condition's first true value, for which the process must stay alive."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert process.poll() is None and time.monotonic() < deadline, process.output()
        time.sleep(0.05)
    return value


def all_ended(processes):
    _, alive = psutil.wait_procs(processes, timeout=60)
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
