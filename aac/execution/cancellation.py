"""Follow `aac cancel` while a plan runs: which of its steps no configuration needs any more."""

import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from aac.common.errors import InputError
from aac.planning.plan import Plan, Trial
from aac.stages.base import with_upstream
from aac.store.cancellations import cancellation_files, cancelled_in
from aac.store.steps import Step


class Cancellations:
    """Safe to call from any thread. What it has seen cancelled stays so for this run of a plan."""

    def __init__(self, plan: Plan, on_cancel: Callable[[Collection[str], set[Step]], None]) -> None:
        """`on_cancel` is given the newly cancelled configurations, and all the unwanted steps."""
        self._plan, self._on_cancel = plan, on_cancel
        self._names = {trial.config for trial in plan.trials if trial.cancelled}
        self._unwanted: set[Step] = set()
        self._files: list[Path] = []
        self._lock = threading.Lock()

    def follow(self, plan: Plan) -> None:
        """The plan has gained trials, of which none needs an unwanted step."""
        with self._lock:
            self._plan = plan
            self._names |= {trial.config for trial in plan.trials if trial.cancelled}

    def covers(self, config: str) -> bool:
        self._look()
        return config in self._names

    def unwanted(self) -> set[Step]:
        """The steps on devices that only cancelled configurations need."""
        self._look()
        return self._unwanted

    def undone(self) -> list[str]:
        """The configurations that this run skipped and that are no longer cancelled."""
        return sorted(self._names - cancelled_in(self._plan.root, self._plan.manifest))

    def _look(self) -> None:
        plan = self._plan
        # A damaged file must not end the trials. The report names it.
        with self._lock, suppress(OSError, InputError):
            if (files := cancellation_files(plan.root, plan.manifest.name)) == self._files:
                return
            new = cancelled_in(plan.root, plan.manifest) - self._names
            self._files = files
            if new := new & {trial.config for trial in plan.unfinished}:
                self._names |= new
                staying = (trial for trial in plan.unfinished if trial.config not in self._names)
                self._unwanted = steps_of(plan.unfinished) - steps_of(staying)
                self._on_cancel(sorted(new), self._unwanted)


def steps_of(trials: Iterable[Trial]) -> set[Step]:
    jobs = with_upstream(job for trial in trials for job in trial.pending_on("device"))
    return {job.step for job in jobs}
