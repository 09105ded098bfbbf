"""Successive halving among trials of one pace: at each rung a third of them go on.

A high learning rate leads early and ends behind, so trials of different paces meet only when they
have finished. Those that do not go on pause with their checkpoints, and may still go on later.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aac.store.study import SearchTrial

FACTOR, RUNGS = 3, 3
_EARLY = range(RUNGS - 1)

#: A trial's negated merit and its number, which sort the best first and, of equals, the earliest.
_Entry = tuple[float, int]


def rungs_for(epochs: int, warmup: int) -> list[int]:
    """A ninth, a third and all of the epochs, but none within the warm-up."""
    shares = (math.ceil(epochs / FACTOR**cuts) for cuts in reversed(range(RUNGS)))
    return [min(epochs, max(share, warmup)) for share in shares]


def going_on(arrived: int, least: int = 1) -> int:
    """How many trials are promoted from a rung that no more trials can reach."""
    return min(arrived, max(math.ceil(arrived / FACTOR), least))


class _Place(NamedTuple):
    """A trial's last known rank entry at each rung. A failed trial has no entries."""

    entries: Sequence[_Entry] = ()
    busy: bool = False


class _Rivals:
    """The trials of one pace."""

    def __init__(self, first: SearchTrial) -> None:
        self.first, self.size = first, 0
        #: By rung: the trials that have reached it, and those of them that wait there.
        self.arrived: list[list[_Entry]] = [[] for _ in range(RUNGS)]
        self.paused: list[list[_Entry]] = [[] for _ in range(RUNGS)]
        #: By rung, how many are on their way to it.
        self.coming = [0] * RUNGS
        #: The minimum number of trials that each rung promotes.
        self.least = 1

    def change(self, place: _Place, add: bool) -> None:
        lists = list(zip(self.arrived, place.entries, strict=False))
        if place.busy:
            self.coming[len(place.entries)] += 1 if add else -1
        elif place.entries:
            lists.append((self.paused[len(place.entries) - 1], place.entries[-1]))
        for entries, entry in lists:
            if add:
                insort(entries, entry)
            else:
                del entries[bisect_left(entries, entry)]

    def due(self, is_open: bool, eager: bool) -> int | None:
        """The paused trial that has earned its next rung, the furthest one first."""
        found, complete = None, not is_open
        for rung in _EARLY:
            arrived, paused = self.arrived[rung], self.paused[rung]
            complete = complete and not self.coming[rung]
            so_far = len(arrived) // FACTOR if eager else 0
            places = going_on(len(arrived), self.least) if complete else so_far
            if paused and bisect_left(arrived, paused[0]) < places:
                found, complete = paused[0][1], False
        return found

    def out_of_reach(self, place: _Place, keep: int) -> Iterator[int]:
        """The trial that has arrived at `place`, or the one that it has pushed below the cut."""
        most = len(self.arrived[0]) + self.coming[0]
        for rung, entry in zip(_EARLY, place.entries, strict=False):
            if self.first.rungs[rung] == self.first.rungs[rung + 1]:  # all pass both at once
                continue
            arrived, paused, most = self.arrived[rung], self.paused[rung], going_on(most, keep)
            if most < len(arrived):
                lost = max(entry, arrived[most])
                if lost in paused[(at := bisect_left(paused, lost)) : at + 1]:
                    yield lost[1]


class Ladder:
    """Where every trial stands. No decision looks at more than the trials that it is about."""

    def __init__(self, trials: Sequence[SearchTrial], eager: bool) -> None:
        """With `eager`, a rung that trials can still reach sends on its best third so far."""
        self._trials, self._eager = trials, eager
        self._groups: dict[str, _Rivals] = {}
        self._places: list[_Place] = []
        #: A heap of the paces that may have a trial to promote, by their first trial's number.
        self._changed: list[int] = []
        #: Best first.
        self._finished: list[_Entry] = []
        self.busy = self.scored = 0
        for trial in trials:
            self.update(trial)

    def update(self, trial: SearchTrial) -> None:
        """Call this when a trial is new, and after each change to it."""
        group = self._groups.setdefault(trial.pace, _Rivals(trial))
        if trial.number == len(self._places):
            self._places.append(_Place())
            group.size += 1
            self._look_at(self._trials[max(0, trial.number - 1)].pace)  # it may be closed now
        reached = range(0 if trial.failure else trial.level)
        now = _Place([(-trial.merit(rung), trial.number) for rung in reached], trial.busy)
        for place, sign in ((self._places[trial.number], -1), (now, 1)):
            group.change(place, add=sign > 0)
            self.busy += sign * place.busy
            self.scored += sign * bool(place.entries)
        if len(now.entries) == RUNGS > len(self._places[trial.number].entries):
            insort(self._finished, now.entries[-1])
        self._places[trial.number] = now
        self._look_at(trial.pace)

    def _look_at(self, pace: str) -> None:
        heapq.heappush(self._changed, self._groups[pace].first.number)

    def rungs_of(self, pace: str) -> list[int] | None:
        return self._groups[pace].first.rungs if pace in self._groups else None

    def best(self, count: int) -> list[SearchTrial]:
        """The `count` best finished trials, best first."""
        return [self._trials[number] for _, number in self._finished[:count]]

    @property
    def unfilled(self) -> SearchTrial | None:
        """The latest trial, if its pace lacks rivals to make up a multiple of three."""
        last = self._trials[-1] if self._trials else None
        return last if last and self._groups[last.pace].size % FACTOR else None

    def next_to_promote(self, keep: int, growing: bool) -> SearchTrial | None:
        """Each pace's best goes on to the end. After that, the best pace's `keep` best do.

        `growing` says that trials may still be added.
        """
        unfilled = self.unfilled
        if unfilled:
            self._look_at(unfilled.pace)
        open_pace = unfilled.pace if unfilled and growing else None
        if (found := self._due(open_pace)) or growing or (self.busy and len(self._groups) > 1):
            return found
        self._widen(keep)
        return self._due(None)

    def _due(self, open_pace: str | None) -> SearchTrial | None:
        while self._changed:
            pace = self._trials[self._changed[0]].pace
            if (number := self._groups[pace].due(pace == open_pace, self._eager)) is not None:
                return self._trials[number]
            heapq.heappop(self._changed)
        return None

    def _widen(self, keep: int) -> None:
        """The next paces are widened too, if there would be fewer than `keep` finished trials."""
        finished = len(self._finished)
        leading = (self._trials[number].pace for _, number in self._finished)
        for pace in self._groups if len(self._groups) == 1 else leading:
            if (group := self._groups[pace]).least < keep:
                group.least = keep
                self._look_at(pace)
                finished += max(0, min(keep, len(group.arrived[0])) - len(group.arrived[-1]))
            if finished >= keep:
                return

    def out_of_reach(self, arrived: SearchTrial, keep: int) -> list[SearchTrial]:
        """The paused trials that this one's arrival leaves with no chance, if none is added."""
        lost = self._groups[arrived.pace].out_of_reach(self._places[arrived.number], keep)
        return [self._trials[number] for number in lost]
