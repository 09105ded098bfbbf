"""One Ray cluster over the nodes of an allocation, with its head on the first.

As a program, `HEAD_NODE HOST:PORT`, it is what `srun` starts on every node. It prints one word on
how the start went, and keeps Ray up until its standard input ends.
"""

import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aac.common.errors import InputError, exit_with
from aac.execution.ray.isolation import SEVERAL_MACHINES, daemon_environment, private_scratch
from aac.execution.ray.start import RAY_START, START_SECONDS
from aac.execution.slurm import control
from aac.execution.waiting import STILL_WAITING
from aac.planning.resources import own_share

UP, FAILED = "up", "failed"

_LOG = "start.log"
# Each step of a start has its own limit, except the attempts to reach a head behind a firewall.
_TIMEOUT_SECONDS = 2 * START_SECONDS
_STOP_SECONDS, _SRUN_STOP_SECONDS = 15, 30
_LAST_LINES = 25
# Port 0 is chosen by the kernel as it is bound, so jobs on one node cannot pick the same.
_FREE_PORTS = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
_HEAD = ["--head", "--port=0", "--include-dashboard=false", "--no-monitor"]


def address_towards(host: str) -> str:
    """This machine's address on the network that leads to `host`. Nothing is sent."""
    try:
        family, kind, _, _, peer = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(peer)
            return probe.getsockname()[0]
    except OSError as error:
        raise InputError(
            f"{socket.gethostname()} has no route to {host}: {error.strerror}. Ask for nodes on "
            "one network, or for --nodes=1."
        ) from error


@contextmanager
def ray_node(own_address: str, head: str | None = None) -> Iterator[str]:
    """Join `head`, or be the head. Yields the cluster's address once this node is in it."""
    with ExitStack() as cleanup:
        scratch = private_scratch()
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        command = [*RAY_START, f"--node-ip-address={own_address}", *_FREE_PORTS]
        command += [f"--temp-dir={scratch / 'ray'}", *own_share().flags()]
        command += [f"--address={head}"] if head else _HEAD
        environment = dict(os.environ) | daemon_environment(scratch) | SEVERAL_MACHINES
        with (scratch / _LOG).open("wb") as output:
            daemon = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        cleanup.callback(end_within, daemon, _STOP_SECONDS)
        cleanup.callback(daemon.terminate)
        announced, deadline = (
            scratch / "ray/ray_current_cluster",
            time.monotonic() + _TIMEOUT_SECONDS,
        )
        with (scratch / _LOG).open(errors="replace") as log:
            while daemon.poll() is None and time.monotonic() < deadline:
                if address := announced.exists() and announced.read_text():
                    yield address
                    return
                for line in log.readlines():
                    if line.startswith(STILL_WAITING):
                        print(line.strip(), file=sys.stderr)
                time.sleep(0.1)
        ending = (scratch / _LOG).read_text(errors="replace").splitlines()[-_LAST_LINES:]
    raise InputError(
        f"Ray did not start on {socket.gethostname()}. If that node is at fault, submit again "
        "with --exclude. Ray's last lines:\n  " + "\n  ".join(ending)
    )


def end_within(process: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    process.kill()
    process.wait()


@contextmanager
def ray_on_all_nodes() -> Iterator[str]:
    """Yields the head's address once every node has joined. The token is in the environment."""
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    here, names = os.environ["SLURMD_NODENAME"], control.node_names()
    neighbour = control.node_address(next(name for name in names if name != here))
    print(f"Starting Ray on {os.environ['SLURM_JOB_NODELIST']}")
    with ray_node(address_towards(neighbour)) as head:
        # The step spans this node too, where it ends at once: a step on fewer nodes could not
        # inherit a request such as --gpus, which is for the whole job.
        command = ["srun", f"--nodes={len(names)}", f"--ntasks={len(names)}", "--ntasks-per-node=1"]
        command += ["--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=all", "--quiet"]
        command += ["--kill-on-bad-exit=0", "--wait=0", "--job-name=ray"]
        command += [sys.executable, "-m", __name__, here, head]
        step = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert step.stdin and step.stdout
        try:
            _await_nodes(step.stdout, len(names))
            yield head
        finally:
            step.stdin.close()
            end_within(step, _SRUN_STOP_SECONDS)
            step.stdout.close()


def _await_nodes(lines: Iterable[bytes], count: int) -> None:
    for line in lines:
        # The last word: a site may have srun label its lines, or a prolog print some.
        word = line.decode(errors="replace").split()[-1:]
        if word == [FAILED]:
            break
        count -= word == [UP]
        if not count:
            return
    raise InputError(
        "Not every node joined the Ray cluster. This log gives the reason. All nodes must be able "
        f"to read {sys.executable} and {Path.cwd()}, and to reach each other on any port."
    )


def _serve(head_node: str, head: str) -> int:
    if os.environ["SLURMD_NODENAME"] == head_node:
        print(UP)
        return 0

    def leave(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(0)

    signal.signal(signal.SIGTERM, leave)
    try:
        with ray_node(address_towards(head.rpartition(":")[0].strip("[]")), head):
            print(UP)
            select.select([sys.stdin], [], [])
    except InputError:
        print(FAILED)
        raise
    return 0


if __name__ == "__main__":
    exit_with(lambda: _serve(*sys.argv[1:]))
