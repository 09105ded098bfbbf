"""How long each running step has made no progress, read from any machine that sees the root.

Progress files lie in the folder of the driver that started the step. The step's own lease cannot
tell: it is renewed while Python hangs, and lapses while C code holds the GIL.
"""

import json
import math
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aac.common.progress import duration
from aac.common.shared_disk import exists, refresh
from aac.store.drivers import drivers_by_folder
from aac.store.lease import disk_time
from aac.store.position import Position
from aac.store.watchdog import DUMP_HEADING

_SUFFIX = ".progress"
_DUMP = re.compile(rf"Timeout \(\d.*\)!\n|\] {DUMP_HEADING} .*\n")
#: faulthandler's timer writes its dump piece by piece, and marks no end.
_ENDS_IN_A_DUMP = re.compile(r"Timeout \(\d.*\)!\n(?:^(?:Thread|  ).*|\n)*\Z", re.MULTILINE)
_DUMPING_SECONDS = 0.25
_THREAD = re.compile(r"hread 0x(\w+) .*\(most recent call first\):\n((?:  .*\n)*)")
_FRAME = re.compile(r'File "(.*)", line .*')
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/|^<")
_FRAMES_SHOWN, _MOST_LOG_BYTES = 3, 2**20
#: So many seconds without a report cast no doubt on an estimate, however short that is.
_HEALTHY_SILENCE = 15.0


class Silence(NamedTuple):
    """A running step's time since its last progress."""

    log: Path
    process: str
    seconds: float
    #: The usual time between two of its reports, or 0 if that is not known yet.
    usual: float
    stalled: bool
    #: If it is stalled: where it is, innermost first. The user's own code is preferred.
    frames: list[str]
    #: Changes whenever the step makes progress.
    mark: float = 0
    #: Of a training that has taken a step.
    position: Position | None = None
    #: Whether a debugger has stopped it.
    paused: bool = False
    #: What its driver calls it. Only that driver knows this.
    name: str = ""

    @property
    def folder(self) -> Path:
        return self.log.parent

    def details(self) -> list[str]:
        """For a stalled step."""
        if not self.frames:
            return ["no stack dump: its process may be stopped, or cut off from the disk"]
        return [*self.frames, f"log: {self.log}"]


def new_progress_file(driver_folder: Path) -> Path:
    file = driver_folder / f"{uuid.uuid4().hex}{_SUFFIX}"
    with suppress(OSError):  # a full disk is for the step to report
        file.touch()
    return file


def silences(root: Path) -> dict[Path, Silence]:
    """By the folder of each step that a living driver runs.

    A step that was taken over from a frozen process has two, and the shorter is the one that works.
    """
    return {each.folder: each for each in sorted(_all_silences(root), key=lambda s: -s.seconds)}


def _all_silences(root: Path) -> Iterator[Silence]:
    for folder in drivers_by_folder(root):
        with suppress(OSError):  # the driver has just ended
            for file in (entry for entry in refresh(folder) if entry.suffix == _SUFFIX):
                with suppress(OSError, ValueError):
                    if silence := read_silence(file):
                        yield silence


def read_silence(file: Path) -> Silence | None:
    """None between two steps. Raises `OSError` or `ValueError` if the file cannot be read now."""
    with file.open("rb") as opened:
        content, written = opened.read(), os.fstat(opened.fileno()).st_mtime
    if not content:
        return None
    record = json.loads(content)
    now = disk_time(file.parent)
    seconds = record["silent"] + max(0, now - written)
    log = file.parents[2] / record["log"]
    # The step's process decides that it is stalled, by dumping its stack. A stopped one cannot.
    dump = _dump_in(log, record["log_bytes"], now) if seconds >= record["threshold"] else ""
    stalled = bool(dump) or seconds > record["limit"] + record["threshold"]
    process = f"process {record['pid']} on {record['host']}"
    frames = _frames(dump, record)
    position = Position(*record["position"]) if record.get("position") else None
    facts = record["usual"], stalled, frames, record["mark"], position, bool(record.get("paused"))
    return Silence(log, process, seconds, *facts)


def doubt(estimate: float | None, running: Sequence[Silence]) -> str | None:
    """Why an estimate of the seconds left cannot be trusted, if it cannot."""
    if any(each.paused for each in running):
        return "time left unknown: a trial is paused in a debugger"
    longer = math.inf if estimate is None else max(estimate, _HEALTHY_SILENCE)
    if late := [each for each in running if each.stalled or each.seconds > longer]:
        longest = duration(max(each.seconds for each in late))
        who = "a trial has" if len(late) == 1 else f"{len(late)} trials have"
        return f"time left unknown: {who} been silent for {longest}"
    return None


def _dump_in(log: Path, start: int, now: float) -> str:
    """The last stack dump, unless it may be incomplete. `now` is by the disk's clock."""
    if not exists(log):
        return ""
    with log.open("rb") as file:
        file.seek(start)
        text = file.read(_MOST_LOG_BYTES).decode(errors="replace")
        age = now - os.fstat(file.fileno()).st_mtime
    if age < _DUMPING_SECONDS and _ENDS_IN_A_DUMP.search(text):
        return ""
    return _DUMP.split(text)[-1] if _DUMP.search(text) else ""


def _frames(dump: str, record: dict[str, Any]) -> list[str]:
    """The watched thread's stack frames or, in a subprocess's dump, its main thread's."""
    threads = {int(number, 16): stack for number, stack in _THREAD.findall(dump)}
    stack = threads.get(record["thread"]) or next(reversed(threads.values()), "")
    package = record["package"].encode("ascii", "backslashreplace").decode()  # as in a dump
    frames = list(_FRAME.finditer(stack))
    own = [f for f in frames if not _LIBRARY.search(f[1]) and not f[1].startswith(f"{package}/")]
    return [frame[0] for frame in (own or frames)[:_FRAMES_SHOWN]]
