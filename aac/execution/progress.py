"""A grid's progress: the trials that have ended, the epochs to go, and the time left."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from aac.common.errors import count
from aac.common.progress import duration
from aac.execution.display import Display
from aac.store.eta import Pace, Remaining, seconds_left
from aac.store.silence import Silence, doubt

_LOG_EVERY = 30.0


class Progress:
    """Safe to call from any thread."""

    def __init__(
        self,
        at_once: int,
        stream: TextIO | None = None,
        clock: Callable[[], float] = time.monotonic,
        shared: bool = False,
    ) -> None:
        """`shared` is passed on to `Display`."""
        self._display, self._clock = Display(self.status, stream, clock, shared), clock
        self._lock = threading.RLock()
        self._trials, self._ended, self._at_once = 0, 0, at_once
        self._left: dict[str, int] = {}
        self._parents: dict[str, str] = {}
        self._pace: dict[str, float] = {}
        self._epochs_run, self._seconds_run = 0, 0.0
        self._running: Sequence[Silence] = ()
        self._started = self._logged = clock()

    def add(self, trials: int, epochs: Mapping[str, int], parents: Mapping[str, str]) -> None:
        """`epochs` maps each training to its remaining epochs, and `parents` to its parent."""
        with self._lock:
            self._trials += trials
            self._left |= epochs
            self._parents |= parents

    def say(self, line: str) -> None:
        with self._lock:
            self._display.say(line)

    def epoch(self, training: str, left: int, seconds: float) -> None:
        with self._lock:
            self._left[training] = left
            self._pace[training] = (self._pace.get(training, seconds) + seconds) / 2
            self._epochs_run += 1
            self._seconds_run += seconds
            if self._display.live:
                self._display.redraw()
            elif self._epochs_run == 1 or self._clock() - self._logged >= _LOG_EVERY:
                self._logged = self._clock()
                self.say(self.status())

    def show(self, running: Sequence[Silence]) -> None:
        """Take note of where each running step is. A log gets a line at a stall."""
        with self._lock:
            new = _stalled(running) - _stalled(self._running)
            self._running = running
            self._display.show(running)
            if new and self._epochs_run and not self._display.live:
                self.say(self.status())

    def training_ended(self, training: str) -> None:
        with self._lock:
            self._left.pop(training, None)
            self._pace.pop(training, None)

    def trial_ended(self, line: str) -> None:
        with self._lock:
            self._ended += 1
            self.say(f"[{self._ended:>{len(str(self._trials))}}/{self._trials}] {line}")

    def close(self) -> None:
        with self._lock:
            self._display.close()

    def status(self) -> str:
        elapsed = duration(self._clock() - self._started)
        epochs = count(sum(self._left.values()), "epoch")
        line = f"{self._ended} of {self._trials} trials ended, {epochs} to go; {elapsed} so far"
        if not self._epochs_run:
            return line
        seconds = self.seconds_left()
        return f"{line}, {doubt(seconds, self._running) or f'about {duration(seconds)} left'}"

    def seconds_left(self) -> float:
        paces = {name: Pace(seconds) for name, seconds in self._pace.items()}
        usual = Pace(self._seconds_run / max(1, self._epochs_run))
        begun_first = sorted(self._left, key=lambda name: name not in paces)
        turns = [
            Remaining(
                self._left[key], paces.get(key, usual), name=key, after=self._parents.get(key, "")
            )
            for key in begun_first
        ]
        return seconds_left(turns, self._at_once) or 0


def _stalled(running: Sequence[Silence]) -> set[Path]:
    return {each.folder for each in running if each.stalled}
