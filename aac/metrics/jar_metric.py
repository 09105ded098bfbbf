"""What METEOR and SPICE share: a slot on the machine, one Java process, and a failure limit."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from aac.common.errors import InputError
from aac.metrics.java import ChildProcess, find_java, java_timeout
from aac.metrics.node import Scratch, Slot, local_folder
from aac.metrics.score import Failed, Score, Unavailable

#: After this many failures in a row, later calls fail at once and cost no more waiting.
_ATTEMPTS = 2
#: The longest wait for a slot, in units of `java_timeout`.
_QUEUEING = 30


class JarMetric(ABC):
    """Java stays up between calls, unless another process is waiting for its slot."""

    name: str

    def __init__(self) -> None:
        self._slot = Slot(self.name.lower())
        self._java: ChildProcess | None = None
        self._scratch: Scratch | None = None
        self._lock = threading.RLock()
        self._cancelled = threading.Event()
        self._failures: list[str] = []

    def __call__(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        """Score tokenized captions."""
        with self._lock:
            if len(self._failures) >= _ATTEMPTS:
                raise Failed(self._failures[-1])
            try:
                score = self._score(captions, references)
            except BaseException as error:
                self._end_java()  # half an exchange would answer the next one's questions
                if self._cancelled.is_set():
                    raise KeyboardInterrupt from error
                if isinstance(error, InputError) or not isinstance(error, OSError | ValueError):
                    raise
                hint = "; AAC_JAVA_TIMEOUT allows longer" if isinstance(error, TimeoutError) else ""
                self._failures.append(f"{self.name}'s Java process failed: {error}{hint}")
                raise Failed(self._failures[-1]) from error
            self._failures.clear()
            return score

    def warm_up(self) -> None:
        """Let Java load its tables before the first call, which reports whatever fails here."""
        with self._lock:
            try:
                if self._java is None and self._slot.acquire_if_free():
                    self._start()
            except (OSError, Unavailable):
                self._end_java()

    def cancel(self) -> None:
        """From another thread: make the call under way, and later ones, raise KeyboardInterrupt."""
        self._cancelled.set()
        if java := self._java:
            java.kill()

    def close(self) -> None:
        with self._lock:
            self._end_java()

    @abstractmethod
    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        """Raises `OSError` or `ValueError` where Java is at fault."""

    @abstractmethod
    def _launch(self) -> ChildProcess:
        """Start the metric's Java."""

    def _folder_of(self, links: Mapping[str, Path]) -> Path:
        """Java runs among links, which keep spaces and colons in real paths off its class path."""
        self._scratch = Scratch(f"aac-{self.name.lower()}-", local_folder())
        for name, target in links.items():
            (self._scratch.path / name).symlink_to(target)
        return self._scratch.path

    def _running(self) -> ChildProcess:
        if self._java and self._java.process.poll() is None and not self._slot.is_wanted():
            return self._java
        self._end_java()
        find_java()  # without one there is no slot to wait for
        self._slot.acquire(_QUEUEING * java_timeout(), self._cancelled)
        return self._start()

    def _start(self) -> ChildProcess:
        java = self._java = self._launch()
        if self._cancelled.is_set():
            raise KeyboardInterrupt
        threading.Thread(target=self._yield_slot_when_wanted, args=(java,), daemon=True).start()
        return java

    def _yield_slot_when_wanted(self, java: ChildProcess) -> None:
        while self._java is java:
            time.sleep(0.5)
            with self._lock, suppress(OSError):
                if self._java is java and self._slot.is_wanted():
                    self._end_java()

    def _end_java(self) -> None:
        java, self._java = self._java, None
        if java is not None:
            java.close()
        self._slot.release()
        scratch, self._scratch = self._scratch, None
        if scratch is not None:
            scratch.close()
