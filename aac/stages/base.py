"""What every stage implements. A stage's module imports torch only inside `compute`."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from aac.config.experiment import Experiment
from aac.config.registry import STAGES, StageSpec
from aac.config.runtime import Runtime
from aac.metrics.score import Outside
from aac.store.results import Epoch
from aac.store.steps import Claim, Step

if TYPE_CHECKING:
    from aac.stages.keys import RunPlanner


@dataclass(frozen=True)
class Context:
    """What the process that runs a job offers it. None of it may change a result."""

    runtime: Runtime
    on_epoch: Callable[[Epoch], None] = lambda epoch: None
    #: Stop after this epoch and keep the checkpoint, from which a later call can continue.
    until: int | None = None
    #: Java processes that serve many jobs, by metric.
    scorers: Mapping[str, Outside] = field(default_factory=dict)


class Outputs(NamedTuple):
    #: The names of the files that were written to the claim's `draft`.
    files: Sequence[str]
    #: Further fields of the step's `Record`.
    facts: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Job:
    """One step, with all that is needed to compute it."""

    step: Step
    #: The jobs whose results it needs.
    reads: tuple["Job", ...]

    @classmethod
    def plan(cls, run: "RunPlanner") -> Iterable["Job"]:
        """This stage's jobs in one run, given those of the stages before it."""
        raise NotImplementedError

    def compute(self, claim: Claim, context: Context) -> Outputs | None:
        """Compute the step. Return None if it has paused and has nothing to publish yet."""
        raise NotImplementedError

    @property
    def stage(self) -> StageSpec:
        return STAGES[self.step.stage]

    @property
    def is_shared(self) -> bool:
        """Whether it takes a turn of its own, for all the runs that read it."""
        return self.stage.shared

    def is_due(self) -> bool:
        return self.step.is_due()

    def run(self, runtime: Runtime | None = None, **offered: Any) -> None:
        """Compute and publish the step, unless it is done. `offered` has fields of `Context`."""
        with self.step.claim() as claim:
            if self.is_due():
                started, upstream = time.time(), [job.step.require() for job in self.reads]
                if made := self.compute(claim, Context(runtime or Runtime(), **offered)):
                    claim.publish(made.files, upstream, started, **made.facts)

    def experiments(self) -> list[Experiment]:
        """The experiments whose plug-ins a worker needs for this job."""
        return [each for job in self.reads for each in job.experiments()]

    def name(self) -> str:
        """What a progress line calls it."""
        return f"{self.step.stage} step {self.step.key}"

    def outcome(self) -> str:
        """What a progress line says of it once it is done."""
        return "done"

    def disk_bytes(self, measure: bool) -> int | None:
        """What it will store, or None if that is not known. `measure` allows building a model."""
        return 0


def with_upstream(
    jobs: Iterable[Job], wanted: Callable[[Job], bool] = lambda job: True
) -> list[Job]:
    """Each wanted job once, after the wanted jobs that it reads."""
    found: dict[str, Job] = {}
    seen: set[str] = set()

    def visit(job: Job) -> None:
        if job.step.key not in seen:
            seen.add(job.step.key)
            if wanted(job):
                for above in job.reads:
                    visit(above)
                found[job.step.key] = job

    for job in jobs:
        visit(job)
    return list(found.values())
