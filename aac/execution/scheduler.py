"""Which work goes to the next free device, and what follows from how it ends. No Ray is here."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

from aac.common.errors import OUT_OF_MEMORY
from aac.execution.circuit_breaker import CERTAIN, SUSPECT, CircuitBreaker
from aac.execution.work import Busy, Death, Ending, Failure, Work
from aac.store.results import Epoch, read_history
from aac.store.steps import Step

_LOOK_EVERY = 1.0
_DIED_TWICE = "its worker died twice at the same point; it may have crashed or run out of memory"
_MOST_LOSSES = 6
_TAKES_NODES_DOWN = (
    f"its node was lost {_MOST_LOSSES} times in one epoch; it may use more memory than a node has"
)


class Client(Protocol):
    """The source of a scheduler's work. The scheduler adds the shared steps that it needs."""

    def more(self) -> Work | None:
        """Asked when a device is free and nothing on the scheduler is ready."""

    def epoch_ended(self, work: Work, entry: Epoch) -> None: ...

    def ended(self, work: Work, failure: Failure | None) -> None: ...

    def name_of(self, work: Work, step: Step) -> str:
        """What a warning calls the trial that one of the work's steps belongs to."""

    def say(self, line: str) -> None: ...


@dataclass(order=True)
class _Queued:
    place: int
    work: Work = field(compare=False)
    needs: list[Step] = field(compare=False)
    #: The epochs that it has finished, as far as is known.
    epochs: int = field(default=0, compare=False)
    #: How often its worker has died, by the epochs finished and whether the node went too.
    deaths: Counter[tuple[int, bool]] = field(default_factory=Counter, compare=False)
    announced: bool = field(default=False, compare=False)


class Scheduler:
    """Work starts in the order of `add`, but none waits behind work that cannot start."""

    def __init__(self, client: Client, unwanted: Callable[[], Collection[Step]] = tuple) -> None:
        """Work whose steps are all `unwanted` ends with no failure. No step may leave that set."""
        self.client, self.breaker, self._unwanted = client, CircuitBreaker(), unwanted
        #: Features that some work waits for. Whoever computes them tells `shared_ended`.
        self.features: list[Any] = []
        self._places = itertools.count()
        #: Trials that must also fail before repeated failures stop the sweep. None until chosen.
        self._probes: set[Work] | None = None
        self._queue: list[_Queued] = []
        self._running: dict[Work, _Queued] = {}
        #: By shared step that is still to be made: the work that has been found to wait for it.
        self._awaited: dict[Step, list[_Queued]] = {}
        self._settled: dict[Step, Failure | None] = {}
        self._held: list[tuple[Step, _Queued]] = []
        self._looked = 0.0
        self._warned: set[str] = set()

    def add(self, work: Work) -> None:
        """Add the work, behind the shared steps that it lacks."""
        reads = work.reads()
        for job in reads:
            if job.step in self._awaited or job.step in self._settled:
                continue
            if not job.is_due():
                self._settled[job.step] = None
                continue
            self._awaited[job.step] = []
            if job.stage.runs_on == "tasks":
                self.features.append(job)
            else:
                self.add(Work(job))
        heapq.heappush(self._queue, _Queued(next(self._places), work, [job.step for job in reads]))

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._held) + sum(map(len, self._awaited.values()))

    @property
    def stopped(self) -> str | None:
        """Why nothing more is started."""
        epochs = (entry.epochs for entry in self._running.values())
        return self.breaker.reason(epochs, bool(self._probes))

    def take(self, ask: bool = True) -> Work | None:
        """The next work that can start, which then counts as running."""
        self._look_at_held()
        while not self.stopped:
            if not self._queue and ask and (more := self.client.more()):
                self.add(more)
            if not self._queue:
                break
            entry = heapq.heappop(self._queue)
            if self._can_start(entry):
                self._running[entry.work] = entry
                return entry.work
        return None

    def epoch_ended(self, work: Work, entry: Epoch) -> None:
        self._running[work].epochs = entry["epoch"]
        self.client.epoch_ended(work, entry)

    def ended(self, work: Work, ending: Ending) -> None:
        entry = self._running.pop(work)
        if self.is_unwanted(work):
            self._drop(work)
        elif isinstance(ending, Busy):
            self._hold(entry, ending.step)
        elif isinstance(ending, Death):
            self._died(entry, ending)
        else:
            self._close(entry, ending)

    def is_unwanted(self, work: Work) -> bool:
        unwanted = self._unwanted()
        return all(step in unwanted for step in work.steps)

    def _drop(self, work: Work) -> None:
        """End cancelled work without counting it as a success or a failure."""
        if work.job.is_shared:
            self.shared_ended(work.job.step, None)
        else:
            self._tell(work, None)

    def shared_ended(self, step: Step, failure: Failure | None) -> None:
        self._settled[step] = failure
        for entry in self._awaited.pop(step, []):
            heapq.heappush(self._queue, entry)

    def warn_once(self, line: str) -> None:
        """Print a warning only once, even if every trial raises it."""
        if line not in self._warned:
            self._warned.add(line)
            self.client.say(line)

    def _choose_probes(self) -> set[Work]:
        """The failure may affect only part of the grid, so start trials from elsewhere first."""
        waiting = sorted(itertools.chain(self._queue, *self._awaited.values()))
        trials = [entry for entry in waiting if not entry.work.job.is_shared]
        count = min(CERTAIN - SUSPECT, len(trials))
        probes = [trials[(part + 1) * len(trials) // count - 1] for part in range(count)]
        wanted = {step for entry in probes for step in (entry.work.job.step, *entry.needs)}
        for entry in waiting:
            if entry.work.job.step in wanted:
                entry.place = -entry.place
        heapq.heapify(self._queue)
        return {entry.work for entry in probes}

    def _can_start(self, entry: _Queued) -> bool:
        """Return whether the work can start now. If not, make it wait, or end it."""
        if self.is_unwanted(entry.work):
            self._drop(entry.work)
            return False
        for need in entry.needs:
            if failure := self._settled.get(need):
                step = self.first_due(entry.work)
                what = "its parent" if need.stage == "train" else f"its {need.stage} step"
                cause = failure.cause if need == step else f"{what} failed: {failure.cause}"
                step.fail(cause, f"See {failure.log}")
                self.breaker.saw(cause)
                failure = Failure(step.stage, cause, failure.log)
                if entry.work.job.is_shared:
                    self.shared_ended(entry.work.job.step, failure)
                self._tell(entry.work, failure)
                return False
        for need in entry.needs:
            if need in self._awaited:
                self._awaited[need].append(entry)
                return False
        for step in entry.work.steps:
            if step.owner():
                self._hold(entry, step)
                return False
        return True

    def _hold(self, entry: _Queued, step: Step) -> None:
        self._held.append((step, entry))
        if not entry.announced and (owner := step.owner()):
            entry.announced = True
            self.client.say(f"  {step.stage} step {step.key} is left to {owner} while that lives")

    def _look_at_held(self) -> None:
        if self._held and time.monotonic() >= self._looked + _LOOK_EVERY:
            held, self._held, self._looked = self._held, [], time.monotonic()
            for step, entry in held:
                if step.owner() and not self.is_unwanted(entry.work):
                    self._held.append((step, entry))
                else:
                    heapq.heappush(self._queue, entry)

    def _died(self, entry: _Queued, death: Death) -> None:
        """Retry the work, unless it ran out of memory or keeps dying in the same epoch."""
        step = self.first_due(entry.work)
        epochs = len(read_history(step, work=True))
        entry.deaths[epochs, death.node_lost] += 1
        most, cause = (_MOST_LOSSES, _TAKES_NODES_DOWN) if death.node_lost else (2, _DIED_TWICE)
        if death.out_of_memory or entry.deaths[epochs, death.node_lost] >= most:
            cause = OUT_OF_MEMORY if death.out_of_memory else cause
            step.fail(cause, death.trace)
            self._close(entry, Failure.of(step, cause))
            return
        what = "its node was lost" if death.node_lost else "its worker died"
        step.note(f"{what}; it starts again\n{death.trace}")
        self.client.say(f"  {step.stage} step {step.key} starts again: {what}")
        entry.announced = True
        heapq.heappush(self._queue, entry)

    def _close(self, entry: _Queued, failure: Failure | None) -> None:
        job = entry.work.job
        if job.is_shared:
            self.shared_ended(job.step, failure)
            self.breaker.saw(failure.cause if failure else "")
        elif failure:
            self.breaker.failed(failure.cause, entry.epochs)
        else:
            self.breaker.succeeded()
        if self._probes is None and self.breaker.is_suspicious():
            self._probes = self._choose_probes()
        self._tell(entry.work, failure)

    def _tell(self, work: Work, failure: Failure | None) -> None:
        if self._probes:
            self._probes.discard(work)
        if not (job := work.job).is_shared:
            self.client.ended(work, failure)
        else:
            outcome = f"FAILED: {failure.cause.splitlines()[0]}" if failure else job.outcome()
            self.client.say(f"  {self.client.name_of(work, job.step)}  {outcome}")

    def first_due(self, work: Work) -> Step:
        return next((step for step in work.steps if step.is_due()), work.job.step)
