"""What METEOR and SPICE share: a place on the machine, one Java at a time, and giving up."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from aac.config.errors import InputError
from aac.metrics.java import Child, patience
from aac.metrics.node import Slot
from aac.metrics.score import Failed, Score

#: After this many failures in a row, later calls fail at once and cost no more waiting.
_ATTEMPTS = 2
#: The longest wait for a place, in units of `patience`.
_QUEUEING = 30


class JarMetric(ABC):
    name: str

    def __init__(self) -> None:
        self._slot = Slot(self.name.lower())
        self._java: Child | None = None
        self._turn = threading.RLock()
        self._cancelled = threading.Event()
        self._failures: list[str] = []

    def __call__(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        """Score tokenized captions."""
        with self._turn:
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
                hint = "; AAC_JAVA_TIMEOUT allows longer" * isinstance(error, TimeoutError)
                self._failures.append(f"{self.name}'s Java process failed: {error}{hint}")
                raise Failed(self._failures[-1]) from error
            self._failures.clear()
            return score

    def cancel(self) -> None:
        """From another thread: make the call under way, and later ones, raise KeyboardInterrupt."""
        self._cancelled.set()
        if java := self._java:
            java.kill()

    def close(self) -> None:
        with self._turn:
            self._end_java()

    @abstractmethod
    def _score(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        """Raises `OSError` or `ValueError` where Java is at fault."""

    def _start_java(self, command: Sequence[str], folder: Path) -> Child:
        self._end_java()
        self._slot.acquire(_QUEUEING * patience(), self._cancelled)
        self._java = Child(command, folder)
        if self._cancelled.is_set():
            raise KeyboardInterrupt
        return self._java

    def _end_java(self) -> None:
        java, self._java = self._java, None
        if java is not None:
            java.close()
        self._slot.release()
