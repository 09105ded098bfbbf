"""Run each plug-in metric in a reused subprocess, so that its crash or hang spares the driver.

joblib's loky is not used: it replaces a worker whose memory has grown by 300 MB, as happens when a
metric loads a model, and its hung worker would outlive a driver that is killed.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aac.common.errors import cause_of
from aac.metrics.node import ProcessGroup
from aac.metrics.plugin_server import DUMP_SIGNAL, MetricError, MetricRequest, score_with
from aac.metrics.score import Score
from aac.store import watchdog
from aac.store.plugin_source import needs_library_setup, plugin_modules

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from aac.metrics.plugin_server import serve; serve(*map(int, sys.argv[1:3]))"
)
#: The time that an idle process gets to flush a metric's files and run its exit handlers.
_EXIT_SECONDS = 3
#: By metric. One thread at a time uses them.
_processes: dict[type, "_MetricProcess"] = {}


class _Here(NamedTuple):
    on_error: Callable[[BaseException], None]
    #: Copies a metric as a subprocess would get it, so its state stays out of the user's class.
    copy_of: Callable[[type], type]


_here: ContextVar[_Here | None] = ContextVar("metrics_here", default=None)


@contextmanager
def metrics_in_this_process(on_error: Callable[[BaseException], None]) -> Iterator[None]:
    """Run plug-in metrics on this thread, where a debugger reaches them."""

    @cache
    def copy_of(metric: type) -> type:
        from aac.store.plugin_pickle import load_copy

        return load_copy(_pickled(metric))[0]

    token = _here.set(_Here(on_error, copy_of))
    try:
        yield
    finally:
        _here.reset(token)


def score_in_subprocess(
    metric: type,
    options: Mapping[str, object],
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
) -> Score:
    """Raises `MetricError` if the metric raises an error or ends its process.

    One that depends on how this process has set up a library runs here instead, and so do all
    within `metrics_in_this_process`.
    """
    here = _here.get()
    if here or needs_library_setup(metric):
        cls = here.copy_of(metric) if here and not needs_library_setup(metric) else metric
        try:
            return score_with(cls(**options), captions, references)
        except BdbQuit:
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            if here:
                here.on_error(error)
            raise MetricError.of(error) from error
    if metric in _processes and _processes[metric].process.poll() is not None:
        _processes.pop(metric).close()
    code = None
    if metric not in _processes:
        code = _pickled(metric)
        _processes[metric] = _MetricProcess()
    surroundings = dict(os.environ), Path.cwd(), sys.path, sys.argv
    try:
        answer = _processes[metric].ask(
            MetricRequest(code, options, captions, references, *surroundings)
        )
    except BaseException:
        _processes.pop(metric).close(wait=False)  # or it would answer the next question with this
        raise
    if isinstance(answer, MetricError):
        raise answer
    return answer


def close_metric_processes() -> None:
    while _processes:
        _processes.popitem()[1].close()


class _MetricProcess:
    """The driver's end. What the metric prints goes to the driver's own output."""

    def __init__(self) -> None:
        from multiprocessing import Pipe  # a sweep without plug-in metrics need not load this

        self._dumps = tempfile.TemporaryFile()  # noqa: SIM115 - closed in `close`
        self._read, self._slowest_call = 0, 0.0
        self._group = ProcessGroup()
        self._connection, theirs = Pipe()
        with theirs:
            shared = (theirs.fileno(), self._dumps.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, *map(str, (*shared, *sys.path))],
                stdin=subprocess.DEVNULL,
                pass_fds=shared,
                process_group=self._group.id,
            )

    def ask(self, request: MetricRequest) -> Score | MetricError:
        watchdog.milestone(self._slowest_call)
        begun = time.monotonic()
        waited_for = watchdog.Subprocess(self.process.pid, self._group.kill, self._dump)
        with watchdog.waiting_for(waited_for):
            answer = self._exchange(request)
        if isinstance(answer, Score):  # a failure may come before the slow part
            self._slowest_call = max(self._slowest_call, time.monotonic() - begun)
        watchdog.milestone()
        return answer

    def close(self, wait: bool = True) -> None:
        self._connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_EXIT_SECONDS if wait else 0)
        finally:
            self._group.close()
            self.process.wait()
            self._dumps.close()

    def _exchange(self, request: MetricRequest) -> Score | MetricError:
        with suppress(EOFError, OSError):
            self._connection.send(request)
            # A process that the metric has forked keeps the connection open after a crash.
            while self.process.poll() is None:
                if self._connection.poll(0.2):
                    return self._connection.recv()
        return MetricError(_cause_of_exit(self.process.wait()), self._new_dumps())

    def _dump(self) -> str:
        """faulthandler answers the signal even while the metric holds the GIL."""
        self._new_dumps()
        self.process.send_signal(DUMP_SIGNAL)
        time.sleep(0.5)
        return self._new_dumps()

    def _new_dumps(self) -> str:
        text = os.pread(self._dumps.fileno(), 1 << 20, self._read)
        self._read += len(text)
        return text.decode(errors="replace")


def _pickled(metric: type) -> bytes:
    from aac.store.plugin_pickle import dumps_with_modules

    try:
        return dumps_with_modules(metric, plugin_modules(metric))
    except Exception as error:
        cause = (
            f"it cannot be sent to its process: {cause_of(error)}; create that object in "
            "__init__ or in a function, not when the file is imported"
        )
        raise MetricError(cause, "") from error


def _cause_of_exit(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    hint = "; it may have run out of memory" if -status == signal.SIGKILL else ""
    return f"its process was ended by signal {-status}, {signal.strsignal(-status)}{hint}"
