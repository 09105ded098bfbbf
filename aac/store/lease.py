"""A lease on a folder, for processes on any machines that share a disk.

File locks cannot be trusted on NFS, so this rests on what can: a folder cannot be renamed onto one
that holds something. The owner has `lease/TOKEN/`, and touches a file in it as a heartbeat. Taking
over moves that very folder away, so it can never hit a later owner.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from aac.common.debugging import background_thread
from aac.common.files import discard, read_json, temporary_beside
from aac.common.shared_disk import exists, refresh
from aac.store.layout import FORMAT

#: An owner that is silent for so many seconds counts as dead.
SILENCE = 60.0
_BEATS_PER_SILENCE = 12
_POLL = 0.2
LEASE, _OWNER = "lease", "owner.json"
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)


class Held(Exception):
    """A living owner has the lease."""


class Lost(Exception):
    """This process was taken for dead, and its lease is another's."""


@dataclass(frozen=True)
class Owner:
    host: str
    pid: int
    is_this_process: bool
    #: What it said of itself when it took the lease.
    notes: dict[str, Any]

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class Lease:
    """A context manager. It waits `patience` seconds for a living owner, or for ever."""

    def __init__(
        self, folder: Path, patience: float | None = None, notes: Mapping[str, Any] | None = None
    ) -> None:
        self._folder, self._patience, self._notes = folder, patience, dict(notes or {})
        #: The owner's own folder. It goes when the lease ends or is taken over.
        self.room = folder / LEASE / uuid.uuid4().hex
        self._ending = threading.Event()

    def __enter__(self) -> Lease:
        begun = time.monotonic()
        while not self._take():
            waited = self._patience is not None and time.monotonic() - begun >= self._patience
            if owner := owner_of(self._folder):
                if waited:
                    raise Held(f"{self._folder} is in use by {owner}")
                time.sleep(_POLL)
        refresh(self._folder)  # what the last owner wrote, perhaps on another node
        background_thread(self._beat, "lease").start()
        return self

    def __exit__(self, *outcome: object) -> None:
        self._ending.set()
        shutil.rmtree(self.room, ignore_errors=True)
        with suppress(OSError):
            self.room.parent.rmdir()

    def confirm(self) -> None:
        """Raise `Lost` unless the lease still holds. It is a write, which no cache can answer."""
        try:
            os.utime(self.room / _OWNER)
        except OSError as error:
            if error.errno in _GONE:
                raise Lost(f"another process has taken over {self._folder}") from None
            raise

    def _take(self) -> bool:
        for room in _rooms(self._folder):
            if _owner_in(room):
                return False
            discard(room, through=self._folder)
        draft = temporary_beside(self.room.parent)
        facts = {
            "format": FORMAT,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "kernel": _kernel(),
            "silence": SILENCE,
            "notes": self._notes,
        }
        try:
            (draft / self.room.name).mkdir(parents=True)
            (draft / self.room.name / _OWNER).write_text(json.dumps(facts))
            draft.rename(self.room.parent)
        except OSError as error:
            # NFS may report a rename that it has carried out as failed.
            if exists(self.room):
                return True
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                return False
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return True

    def _beat(self) -> None:
        while not self._ending.wait(SILENCE / _BEATS_PER_SILENCE):
            with suppress(OSError):
                os.utime(self.room / _OWNER)


def owner_of(folder: Path) -> Owner | None:
    """The living owner of the lease on `folder`."""
    return next(filter(None, map(_owner_in, _rooms(folder))), None)


def _rooms(folder: Path) -> list[Path]:
    try:
        return list((folder / LEASE).iterdir()) if exists(folder / LEASE) else []
    except OSError as error:
        if error.errno in _GONE:
            return []
        raise


def _owner_in(room: Path) -> Owner | None:
    try:
        facts = read_json(room / _OWNER)  # opening it first makes NFS ask the server for its time
        beat = (room / _OWNER).stat().st_mtime
    except ValueError:
        return None
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    here = facts["kernel"] == _kernel()
    if (here and _has_ended(facts["pid"])) or disk_time(room.parents[1]) - beat > facts["silence"]:
        return None
    return Owner(facts["host"], facts["pid"], here and facts["pid"] == os.getpid(), facts["notes"])


def disk_time(folder: Path) -> float:
    """The clock that stamps the heartbeats. On a shared disk it is not this machine's."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            return os.fstat(probe.fileno()).st_mtime
    except OSError:
        return time.time()


@cache
def _kernel() -> str:
    """The same for two processes only if a process id means the same to both."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return uuid.uuid4().hex


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] == b"Z"
    except OSError as error:
        return isinstance(error, ProcessLookupError)
