"""A batch job: run a sweep on the allocation, and requeue it if the time limit comes first."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from aac.common.arguments import Parser, add_root_flag
from aac.common.errors import InputError
from aac.config.flags import choose_root
from aac.execution.slurm import control
from aac.execution.slurm.node import end_within, ray_on_all_nodes
from aac.store.layout import MARKER, runs_folder

#: What `#SBATCH --signal` asks for before the time limit.
WARNING = signal.SIGUSR1

_INTERRUPTED = 130
_WIND_DOWN_SECONDS = 90
# A finished step, an epoch's checkpoint, a part of the features.
_PROGRESS = (MARKER, ".safetensors", "index.json")


class _Stop(BaseException):
    """A signal was received."""


class _Signals:
    """Records signals. Only the first raises, and only while armed, so that clean-up finishes."""

    def __init__(self) -> None:
        self.received: set[int] = set()
        self.armed = True
        for number in (WARNING, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        self.received.add(number)
        if self.armed:
            self.armed = False
            raise _Stop


def run_job(arguments: list[str]) -> int:
    root, began = _checked_root(arguments), time.time()
    os.environ.pop("RAY_ADDRESS", None)  # the submitter's, which is not this allocation
    if restarts := os.environ.get("SLURM_RESTART_COUNT"):
        print(f"\nContinuing job {os.environ['SLURM_JOB_ID']} (restart {restarts})")
    status, received = _run_sweep(arguments)
    # SIGTERM is `scancel`, or a pre-emption, after which SLURM itself requeues.
    if status != _INTERRUPTED or received != {WARNING}:
        return status
    if not _progressed(root, began):
        raise InputError(
            "The job reached its time limit before any epoch or step had finished, so the job is "
            "not requeued. Submit it with a longer --time."
        )
    print("The time limit is near: requeueing")
    control.requeue()
    return status


def _checked_root(arguments: list[str]) -> Path:
    usage = "sbatch [OPTIONS] cluster/slurm.sbatch SWEEP.py [FLAGS]"
    if "SLURMD_NODENAME" not in os.environ:
        raise InputError(f"This is not a SLURM job. Submit it: {usage}")
    if not arguments or not Path(arguments[0]).is_file():
        cause = (
            f"{Path(arguments[0]).absolute()} is not a file" if arguments else "No sweep is named"
        )
        raise InputError(f"{cause}. Options of sbatch go before the script: {usage}")
    parser = Parser(add_help=False)
    add_root_flag(parser)
    return choose_root(parser.parse_known_args(arguments[1:])[0].root)


def _run_sweep(arguments: list[str]) -> tuple[int, set[int]]:
    """Its exit status, and the signals that were received."""
    driver, signals = None, _Signals()
    with ExitStack() as cluster:
        with suppress(_Stop):
            # On one node the sweep's private cluster will do, and stays on loopback.
            if int(os.environ["SLURM_JOB_NUM_NODES"]) > 1:
                os.environ["RAY_ADDRESS"] = cluster.enter_context(ray_on_all_nodes())
            driver = subprocess.Popen([sys.executable, *arguments])
            # Not `wait`: an interruption just as it returns would lose the status.
            os.waitid(os.P_PID, driver.pid, os.WEXITED | os.WNOWAIT)
            signals.armed = False
        if driver is None:
            return _INTERRUPTED, signals.received
        stopped = driver.poll() is None
        driver.terminate()
        end_within(driver, _WIND_DOWN_SECONDS)
    status = driver.returncode
    if status < 0:
        print(f"The sweep was ended by signal {-status}.", file=sys.stderr)
        status = _INTERRUPTED if stopped else 128 - status
    return status, signals.received


def _progressed(root: Path, since: float) -> bool:
    for folder, _, names in os.walk(runs_folder(root)):
        for name in names:
            with suppress(OSError):  # another sweep may be at work here
                if name.endswith(_PROGRESS) and Path(folder, name).stat().st_mtime > since:
                    return True
    return False
