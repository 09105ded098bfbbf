"""When to start no more trials, because they would all fail."""

import re
from collections.abc import Iterable

from aac.common.errors import DISK_FULL

#: After SUSPECT similar failures, try trials from across the grid. After CERTAIN, stop.
SUSPECT, CERTAIN = 3, 6


class CircuitBreaker:
    def __init__(self) -> None:
        self._kinds: set[str] = set()
        self._failures = self._furthest = 0
        self._succeeded = False
        self._tripped: str | None = None

    def succeeded(self) -> None:
        self._succeeded = True

    def failed(self, cause: str, epochs: int) -> None:
        """`epochs` is how many the trial had finished."""
        # Two errors are alike if they differ only in their numbers, such as sizes and addresses.
        self._kinds.add(re.sub(r"\w*\d[\w.]*|\b[KMG]iB\b", "", cause.partition("\n")[0]))
        self._failures, self._furthest = self._failures + 1, max(self._furthest, epochs)
        self.saw(cause)

    def saw(self, cause: str) -> None:
        """Record a failure outside a trial's work on a device, for example in scoring."""
        if DISK_FULL in cause:
            self.trip("the disk is full")

    def trip(self, reason: str) -> None:
        """No trial can succeed any more."""
        self._tripped = self._tripped or reason

    def is_suspicious(self) -> bool:
        return not self._succeeded and len(self._kinds) == 1 and self._failures >= SUSPECT

    def reason(self, running: Iterable[int], probing: bool) -> str | None:
        """Why to start nothing now. A running trial that has come further speaks against it.

        So does `probing`: that a trial from elsewhere in the grid is still to end.
        """
        if self._tripped:
            return self._tripped
        alike = self.is_suspicious() and self._failures >= CERTAIN and not probing
        if alike and all(epochs <= self._furthest for epochs in running):
            return f"the first {self._failures} trials, from all over the grid, failed alike"
        return None
