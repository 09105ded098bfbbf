"""`--force`: run a stage again although it is done, and all that is made from it.

Each such step gets a mark, under which it counts as not done. Its files stay until new ones are
whole. So a stopped sweep continues where it was, and no table holds old and new results together.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from aac.common.files import write_text
from aac.common.shared_disk import exists, refresh
from aac.config.settings import NONE
from aac.planning.plan import Plan, Trial, due_inputs
from aac.stages.base import Job, with_upstream
from aac.store.layout import FORCED, HISTORY
from aac.store.lease import Held, Lease
from aac.store.steps import Step


class Forcing:
    """What the `stages` of one command's flag mean for its plan."""

    def __init__(self, plan: Plan, stages: Collection[str]) -> None:
        self._plan, named = plan, sorted(set(stages) - {NONE})
        self._request = " ".join([plan.manifest.plan, *named])
        trials = [*plan.trials, *plan.ensembles] if stages else []
        jobs = with_upstream(job for trial in trials for job in trial.jobs)
        marked = [job.step for job in jobs if job.step.is_forced()]
        self._cancelled = marked if NONE in stages else []
        # A requeued job gives the same command again, and must not start over.
        if any((step.folder / FORCED).read_text() == self._request for step in marked):
            named = []
        self._forced: dict[Step, Job] = {}
        for job in jobs:
            if job.step.stage in named or any(above.step in self._forced for above in job.reads):
                self._forced[job.step] = job

    def preview(self) -> Plan:
        """The plan as it will be once the steps are marked. Nothing is written."""
        if not (forced := self._forced):
            return self._plan

        def marked(trial: Trial) -> Trial:
            due = {job.step for job in trial.pending}
            pending = (job for job in trial.jobs if job.step in due or job.step in forced)
            return replace(trial, pending=tuple(pending))

        trials, ensembles = (
            list(map(marked, own)) for own in (self._plan.trials, self._plan.ensembles)
        )
        shared = due_inputs(trials, lambda job: job.step in forced or job.is_due())
        return replace(self._plan, trials=trials, shared=shared, ensembles=ensembles)

    def apply(self) -> bool:
        """Mark the steps, and say whether the plan must be made again."""
        for step in self._cancelled:
            (step.folder / FORCED).unlink(missing_ok=True)
        for step in (step for step in self._forced if exists(step.folder)):
            write_text(step.folder / FORCED, self._request)
            _drop_checkpoints(step)
        return bool(self._cancelled or self._forced)


def _drop_checkpoints(step: Step) -> None:
    """A forced training starts afresh, also where it had stopped half-way."""
    if refresh(step.work):
        with suppress(Held), Lease(step.folder, patience=0):
            for file in (*step.work.glob("checkpoint*.safetensors"), step.work / HISTORY):
                file.unlink(missing_ok=True)
