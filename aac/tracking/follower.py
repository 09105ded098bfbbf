"""Mirror a running sweep from a thread of the driver. MLflow's trouble never reaches a trial."""

import threading
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from aac.store.manifest import Manifest
from aac.tracking.backend import Backend
from aac.tracking.mirror import mirror

_INTERVAL = 3.0
_INTERVAL_AFTER_FAILURE = 60.0


def attach_report(root: Path, manifest: Manifest, warn: Callable[[str], None]) -> None:
    """Attach the report that a sweep has just written."""
    try:
        mirror(root, manifest, only=())
    except Exception as error:
        trouble = Backend(root).explain(error, "did not take the report")
        warn(f"warning: {trouble}. `aac sync` attaches it.")


class Follower:
    def __init__(self, root: Path, manifest: Manifest, warn: Callable[[str], None]) -> None:
        self._root, self._manifest, self._warn = root, manifest, warn
        self._changed: set[str] = set()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def changed(self, configurations: Iterable[str]) -> None:
        """Say that these configurations' folders hold something new."""
        with self._lock:
            self._changed.update(configurations)

    def close(self) -> None:
        """Bring the whole sweep up to date, and leave no run marked as running."""
        self._closing.set()
        self._thread.join()
        if trouble := self._try(None, running=False):
            self._warn(f"warning: {trouble}. The results are safe; `aac sync` catches it up.")

    def _follow(self) -> None:
        trouble = None
        while not self._closing.wait(_INTERVAL_AFTER_FAILURE if trouble else _INTERVAL):
            with self._lock:
                changed, self._changed = self._changed, set()
            if not changed:
                continue
            before, trouble = trouble, self._try(changed, running=True)
            if trouble:
                self.changed(changed)
            if trouble and not before:
                self._warn(f"warning: {trouble}. Training goes on.")

    def _try(self, only: Collection[str] | None, running: bool) -> str | None:
        try:
            mirror(self._root, self._manifest, only, running)
        except Exception as error:
            return Backend(self._root).explain(error)
        return None
