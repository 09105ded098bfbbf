"""Mirror a running sweep from a thread of the driver. MLflow's errors never affect a trial."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from aac.store.drivers import clear_stopping, mark_stopping
from aac.store.manifest import Manifest, sweep_files
from aac.tracking.backend import Backend
from aac.tracking.mirror import Incomplete, Mirror, stop_abandoned
from aac.tracking.timeouts import Limits, WorkCancelled

_INTERVAL, _LONGEST_INTERVAL = 3.0, 15.0
# After each pass, sleep for this many times its CPU time, so that the driver keeps its core.
_SLEEP_FACTOR = 4
_AT_THE_END = Limits(silence=15, waiting=30)
# A scheduler kills about 30 s after its SIGTERM, and the trials need most of that.
_IN_A_HURRY = Limits(silence=5, waiting=10, wall=10)


def attach_report(root: Path, manifest: Manifest, warn: Callable[[str], None]) -> str | None:
    """Attach the sweep's new report. Returns its link, empty if it has none; None after a fault."""
    backend, lines = Backend(root), list[str]()
    try:
        if backend.is_stuck():
            raise TimeoutError("still no answer")
        mirror = Mirror(backend, manifest)
        backend.timeouts.run(lambda: lines.append(mirror.attach_report()), _AT_THE_END)
    except Exception as error:
        trouble = backend.explain(error, "did not take the report")
        warn(f"warning: {trouble}. `aac sync` attaches it.")
        return None
    return lines[0]


class Follower:
    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        warn: Callable[[str], None],
        start: bool = True,
    ) -> None:
        """Unless it is started, now or later, it mirrors only as it closes."""
        self._root, self._name, self._warn = root, manifest.name, warn
        self._backend = Backend(root)
        self._mirror = Mirror(self._backend, manifest)
        self._changed: set[str] = set()
        #: Whether the whole sweep needs an update, and not only what has `changed`.
        self._behind = True
        self._hurry = False
        self._last_error: Exception | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        with suppress(OSError):
            clear_stopping(root, manifest.name)
        self._thread = threading.Thread(target=self._follow, name="mlflow", daemon=True)
        if start:
            self.start()

    def start(self) -> None:
        with suppress(Exception):  # the first pass hits the same error, and warns
            self._backend.load()
        self._thread.start()

    def follow(self, manifest: Manifest) -> None:
        """The plan has grown."""
        self._mirror = Mirror(self._backend, manifest)
        self.changed(each.name for each in manifest.configurations)

    def changed(self, names: Iterable[str]) -> None:
        """Queue an update of these configurations, or of these trials of a search."""
        with self._lock:
            self._changed.update(names)

    def close(self) -> bool:
        """Bring the sweep up to date and leave no run marked as running, or warn and return False.

        While an exception such as KeyboardInterrupt is being handled, it uses shorter timeouts.
        """
        self._hurry = sys.exception() is not None
        with suppress(OSError):
            mark_stopping(self._root, self._name)
        self._backend.timeouts.cancel()
        self._closing.set()
        if self._thread.ident is None:
            if self._hurry:
                return False
            self.start()
        try:
            self._backend.timeouts.wait(self._thread, _IN_A_HURRY if self._hurry else _AT_THE_END)
            error = self._last_error
        except TimeoutError as late:
            error = late
        if error:
            trouble = self._backend.explain(error)
            self._warn(f"warning: {trouble}. The results are safe; `aac sync` catches it up.")
        return error is None

    def _follow(self) -> None:
        pause, failures, warned = 0.0, 0, False
        while not self._closing.wait(pause):
            begun = time.thread_time()
            try:
                self._keep_up()
                failures = 0
            except WorkCancelled:
                pass
            except Exception as error:
                lasting = isinstance(error, Incomplete)
                if not (warned if lasting else failures) and not self._closing.is_set():
                    self._warn(f"warning: {self._backend.explain(error)}. Training goes on.")
                failures, warned = 0 if lasting else failures + 1, warned or lasting
            rest = _SLEEP_FACTOR * (time.thread_time() - begun)
            pause = min(_LONGEST_INTERVAL, max(_INTERVAL * 2 ** min(failures, 8), rest))
        self._backend.timeouts.resume()
        try:
            self._finish()
        except Exception as error:
            self._last_error = error

    def _keep_up(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, set()
        try:
            if self._behind:
                self._catch_up(running=True)
            elif changed:
                self._mirror.update(changed, running=True)
        except Incomplete:
            raise
        except Exception:
            self.changed(changed)
            raise

    def _finish(self) -> None:
        """Update the runs that are marked as running first, in case the rest times out."""
        with suppress(Incomplete):
            self._mirror.update((), running=False)
        if self._behind or not self._hurry:
            self._catch_up(running=False)
            return
        with self._lock:
            changed = set(self._changed)
        self._mirror.update(changed, running=False)

    def _catch_up(self, running: bool) -> None:
        """The whole sweep, then the runs that other sweeps' killed drivers have left running."""
        incomplete = None
        try:
            self._mirror.update(None, running)
        except Incomplete as error:
            incomplete = error
        self._behind = False
        for sweep in sweep_files(self._root):
            self._backend.heartbeat()
            if sweep != self._name:
                with suppress(Exception):  # `aac sync` reports other sweeps' errors
                    stop_abandoned(self._backend, sweep)
        if incomplete:
            raise incomplete
