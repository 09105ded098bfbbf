"""Record the progress of a running step, and dump its stack when it has made none for too long.

The step's own thread only notes the time. Another thread writes that to the step's progress file
every few seconds, which `silence.py` reads. Outside a `Watch`, reporting progress does nothing.
That thread also looks for the driver's request to stop the step, which its next report obeys.
"""

import faulthandler
import json
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Self

from aac.common.debugging import background_thread, is_paused
from aac.common.machine import PACKAGE
from aac.common.progress import duration
from aac.common.shared_disk import exists
from aac.config.fields import Spec
from aac.store.position import Position
from aac.store.steps import Step

#: A step is stalled after the longest of: the threshold, so many times its usual batch, and so
#: many times its slowest batch, whose cuDNN tuning or compiling may recur with a new shape.
_USUAL_FACTOR, _SLOWEST_FACTOR = 20, 3
#: Before a first batch and between two passes over the data, the threshold is so many times longer.
_START_UP_FACTOR = 10
#: The most seconds between two writes of a progress file.
_LONGEST_INTERVAL = 2.0
#: How a stack dump begins in a log, unless faulthandler's timer wrote it.
DUMP_HEADING = "no progress for"
_RECORD_BYTES = 4096

_current: ContextVar["Watch | None"] = ContextVar("watch", default=None)


class StepCancelled(BaseException):
    """Nothing needs the step any more. This is no failure, and no `except Exception` catches it."""


def stop_request(progress_file: Path, step: Step) -> Path:
    """The file by which a driver asks whoever reports to `progress_file` to stop the step."""
    return progress_file.with_suffix(f".{step.key}.stop")


def stall_threshold() -> float:
    """The shortest silence, in seconds, that can count as a stall."""
    spec = Spec(60.0, "", low=0.1, high=86_400)
    given = os.environ.get("AAC_STALL_SECONDS") or spec.default
    return float(spec.check("AAC_STALL_SECONDS", given))


def interval_for(threshold: float) -> float:
    return min(_LONGEST_INTERVAL, threshold / 4)


def tick() -> None:
    """Report that a batch has ended, and that the next should take about as long."""
    if watch := _current.get():
        watch.tick()


def milestone(expected: float = 0) -> None:
    """Report progress before work that may be slow. `expected` is its usual time, if known."""
    if watch := _current.get():
        watch.milestone(expected)


def report_position(position: Position) -> None:
    if watch := _current.get():
        watch.report_position(position)


class Subprocess(NamedTuple):
    """A process that a step waits for."""

    pid: int
    kill: Callable[[], None]
    #: If it runs Python: returns its stack dump, which then takes the place of this process's.
    dump: Callable[[], str] | None = None


@contextmanager
def waiting_for(process: Subprocess) -> Iterator[None]:
    """Cancelling the step kills the process, and its death is then not taken for a failure."""
    if not (watch := _current.get()):
        yield
        return
    watch.subprocess = process
    try:
        watch.raise_if_cancelled()
        yield
    finally:
        watch.subprocess = None
        watch.raise_if_cancelled()


class Watch:
    """A context manager that watches the thread which enters it.

    `file` is made by the driver, in its folder. With `timer`, the stack is dumped to standard error
    even while the step holds the GIL. A process has only one such timer. `on_position` is called on
    the watched thread.
    """

    def __init__(
        self,
        file: Path,
        step: Step,
        threshold: float,
        timer: bool = False,
        on_position: Callable[[Position], None] | None = None,
    ) -> None:
        self._file, self._step, self._threshold, self._timer = file, step, threshold, timer
        self._interval = interval_for(threshold)
        self.subprocess: Subprocess | None = None
        self._on_position = on_position
        self._position: Position | None = None
        self._cancelled = self._asked_to_stop = self._paused = False
        self._last = time.monotonic()
        #: Whether the last report was a tick; and if not, what the milestone expected.
        self._stepping, self._expected = False, 0.0
        self._batches, self._batch_seconds = 0, 0.0
        self._slowest_batch = self._slowest_wait = 0.0
        self._limit = threshold * _START_UP_FACTOR
        #: The values of `_last` that have been written, and dumped after.
        self._written = self._dumped = -1.0
        self._arming, self._ending = threading.Lock(), threading.Event()
        self._reporter = background_thread(self._report, "watchdog")

    def __enter__(self) -> Self:
        self._thread, self._token = threading.get_ident(), _current.set(self)
        self._look()
        self._reporter.start()
        return self

    def __exit__(self, *outcome: object) -> None:
        _current.reset(self._token)
        self._ending.set()
        self._reporter.join()
        if self._timer:
            faulthandler.cancel_dump_traceback_later()
        with suppress(OSError):
            os.truncate(self._file, 0)

    def tick(self) -> None:
        gap = self._advance()
        self._slowest_batch = max(self._slowest_batch, gap)
        if self._stepping:
            self._batches += 1
            self._batch_seconds += gap
        else:
            self._stepping, self._expected = True, 0.0
            self._arm()

    def milestone(self, expected: float) -> None:
        self._slowest_wait = max(self._slowest_wait, self._advance())
        self._stepping, self._expected = False, expected
        self._arm()

    def report_position(self, position: Position) -> None:
        self._position = position
        if self._on_position:
            self._on_position(position)

    def cancel(self) -> None:
        """From another thread: make the step's next report raise KeyboardInterrupt."""
        self._cancelled = True
        if process := self.subprocess:
            process.kill()

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise KeyboardInterrupt

    def _advance(self) -> float:
        """The time since the last report. A stall counts only up to its limit."""
        self.raise_if_cancelled()
        if self._asked_to_stop:
            raise StepCancelled
        before, self._last = self._last, time.monotonic()
        return min(self._last - before, self._limit)

    def _usual(self) -> float:
        return self._expected or self._batch_seconds / max(1, self._batches)

    def _arm(self) -> None:
        """Work out the limit on the present silence, and set faulthandler's timer beyond it.

        That timer reads the stacks without the GIL, which can crash running Python code. So it is
        put off at every look, and fires only when this process can run no Python.
        """
        with self._arming:
            limits = [self._threshold, _USUAL_FACTOR * self._usual()]
            if not self._expected:
                limits.append(_SLOWEST_FACTOR * self._slowest_batch)
            if not self._expected and not self._stepping:
                limits += [_START_UP_FACTOR * self._threshold, _SLOWEST_FACTOR * self._slowest_wait]
            self._limit = max(limits)
            if self._timer and self._dumped != self._last:
                left = max(0, self._last + self._limit - time.monotonic())
                faulthandler.dump_traceback_later(left + max(2 * self._interval, 1), file=2)
            elif self._timer:
                faulthandler.cancel_dump_traceback_later()

    def _report(self) -> None:
        while not self._ending.wait(self._interval):
            self._look()

    def _look(self) -> None:
        self._asked_to_stop = self._asked_to_stop or exists(stop_request(self._file, self._step))
        was_paused, self._paused = self._paused, is_paused(self._thread)
        if was_paused or self._paused:
            self._last = time.monotonic()
        last = self._last
        self._arm()
        stalled = time.monotonic() - last > self._limit and last == self._last != self._dumped
        if stalled:
            self._dumped = last
            self._arm()
        if stalled or last != self._written:
            with suppress(OSError):  # a full disk is for the step to report
                self._write(last)
                self._written = last
        if stalled:
            with suppress(OSError):
                dump = self._dump()
                self._step.note(f"{DUMP_HEADING} {duration(time.monotonic() - last)}\n{dump}")

    def _dump(self) -> str:
        if (process := self.subprocess) and process.dump:
            return process.dump()
        with tempfile.TemporaryFile() as file:
            faulthandler.dump_traceback(file)
            file.seek(0)
            return file.read().decode(errors="replace")

    def _write(self, last: float) -> None:
        """In place, since NFS checks a file's content when it is opened, and a new name later."""
        log, process = self._step.log, self.subprocess
        record = {
            "log": str(log.relative_to(self._file.parents[2])),
            "log_bytes": log.stat().st_size if log.exists() else 0,
            "host": socket.gethostname(),
            "pid": process.pid if process and process.dump else os.getpid(),
            "thread": self._thread,
            "package": str(PACKAGE),
            "mark": last,
            "position": self._position,
            "paused": self._paused,
            # Nodes' clocks differ, so the reader adds the file's age by the disk's clock.
            "silent": time.monotonic() - last,
            "usual": self._usual(),
            "threshold": self._threshold,
            "limit": max(self._limit, _START_UP_FACTOR * self._threshold),
        }
        exists(self._file)  # the driver has just made it, perhaps on another node
        with self._file.open("r+b") as file:
            file.write(json.dumps(record).encode().ljust(_RECORD_BYTES))
