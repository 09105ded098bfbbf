"""What passes between the driver and a worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aac.common.shared_disk import exists
from aac.common.source import Snapshot
from aac.config.runtime import Runtime
from aac.store.steps import Step

if TYPE_CHECKING:
    from aac.stages.base import Job


@dataclass(frozen=True, eq=False)
class Work:
    """One turn on a device: a shared job, or a training and the jobs that need its weights."""

    job: Job
    followers: tuple[Job, ...] = ()
    #: Stop after this epoch and keep the checkpoint, from which later work can continue.
    until: int | None = None
    #: The same training as other runs' parent. That turn trains it, and this one only follows.
    as_parent: Job | None = None

    @property
    def jobs(self) -> tuple[Job, ...]:
        return self.job, *self.followers

    @property
    def steps(self) -> list[Step]:
        return [job.step for job in self.jobs]

    def reads(self) -> list[Job]:
        """The shared jobs that it needs. A finished training needs none."""
        due = self.jobs if self.job.is_due() else self.followers
        shared = [above for job in due for above in job.reads if above.is_shared]
        return [*shared, self.as_parent] if self.as_parent else shared


class Order(NamedTuple):
    """All that a worker is told."""

    #: Apart from the rest, so that the imports of its plug-ins are already watched.
    pickled_work: bytes
    first_step: Step
    runtime: Runtime
    #: The driver's source, which the keys name.
    source: Snapshot
    #: The environment variables that its plug-ins declare. None means not set.
    variables: Mapping[str, str | None]
    progress_file: Path
    stall_threshold: float


class Failure(NamedTuple):
    stage: str
    cause: str
    log: Path

    @classmethod
    def of(cls, step: Step, cause: str) -> Failure:
        return cls(step.stage, cause, step.log)

    @property
    def diverged(self) -> bool:
        """Whether the loss became NaN or infinite."""
        return self.cause.startswith(FloatingPointError.__name__)

    def __str__(self) -> str:
        return self.cause + (f"\n    log: {self.log}" if exists(self.log) else "")


class Busy(NamedTuple):
    """Another process has the step: another sweep's, or one that is not yet known to be dead."""

    step: Step


class Death(NamedTuple):
    """The worker exited without reporting a result."""

    trace: str
    node_lost: bool = False
    out_of_memory: bool = False


#: None where the work was done.
Ending = Failure | Busy | Death | None
