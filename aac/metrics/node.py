"""What scorers' processes need of a machine: a local disk, a slot, and a process group."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from aac.config.fields import Spec
from aac.store import watchdog

_NETWORK = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "9p", "fuse", "panfs")


def local_folder(mounts: Path = Path("/proc/mounts")) -> Path | None:
    """A folder for temporary files that is not on a network, where locks and mmap can fail."""
    table = os.fsdecode(mounts.read_bytes()) if mounts.exists() else ""
    kinds = {
        Path(point.replace("\\040", " ")): kind
        for _, point, kind, *_ in (line.split(" ") for line in table.splitlines())
    }
    for name in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        folder = Path(name).resolve()
        kind = next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "")
        if not kind.startswith(_NETWORK) and os.access(folder, os.W_OK):
            return folder
    return None


def slot_count() -> int:
    return int(Spec(2, "", low=1).check("AAC_JAVA_SLOTS", os.environ.get("AAC_JAVA_SLOTS") or 2))


class Scratch:
    """A temporary folder that is removed on `close`, or when this process ends in any way."""

    def __init__(self, prefix: str, parent: Path | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        script = 'read line; command -p rm -rf -- "$0"'
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", script, self.path], stdin=subprocess.PIPE, process_group=0
        )

    def close(self) -> None:
        self._guard.communicate(b"\n")


class Slot:
    """Permission to run `program`. A user's processes on one machine share `slot_count` of them."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._held: BaseFileLock | None = None

    def acquire(self, seconds: float, cancelled: threading.Event) -> None:
        deadline = time.monotonic() + seconds

        def first_free(*names: object) -> BaseFileLock:
            while not (lock := next(filter(None, map(self._try_lock, names)), None)):
                watchdog.milestone()  # queueing is not a hang, and has its own time limit
                if time.monotonic() > deadline or cancelled.wait(0.05):
                    raise TimeoutError(
                        f"other processes held all {slot_count()} of this machine's Java slots for "
                        f"{seconds:g} s; AAC_JAVA_SLOTS allows more"
                    )
            return lock

        # A waiting process holds the queue's lock, so one that has just yielded cannot overtake it.
        queue = first_free("queue")
        try:
            self._held = first_free(*range(slot_count()))
        finally:
            queue.release()

    def acquire_if_free(self) -> bool:
        """Take a slot only if that makes no other process wait, or give up its own."""
        if self.is_wanted():
            return False
        self._held = next(filter(None, map(self._try_lock, range(slot_count()))), None)
        return self._held is not None

    def release(self) -> None:
        if self._held:
            self._held.release()

    def is_wanted(self) -> bool:
        """Whether another process is waiting for a slot."""
        if queue := self._try_lock("queue"):
            queue.release()
        return queue is None

    def _try_lock(self, name: object) -> BaseFileLock | None:
        folder = local_folder() or Path(tempfile.gettempdir())
        folder /= f"aac-sweep-{os.getuid()}-{socket.gethostname()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / f"{self._program}-{name}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        return lock if lock.is_locked else None


class ProcessGroup:
    """Start a program with `process_group=group.id`. What it starts is then a member too."""

    def __init__(self) -> None:
        # Its input ends however this process does, SIGKILL included. It then kills its own group.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read line; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        self.id = self._guard.pid

    def kill(self) -> None:
        """May be called from another thread than the one that waits for a member."""
        if self._guard.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.id, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._guard:
            pass
