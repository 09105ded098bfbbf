"""The interface of an execution back end."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from aac.config.runtime import Runtime
from aac.execution.scheduler import Scheduler
from aac.execution.stalls import StallMonitor
from aac.planning.resources import Node
from aac.stages.base import Job


class Needs(NamedTuple):
    """What the machines are checked for before any work."""

    runtime: Runtime
    root: Path
    jobs: Sequence[Job]

    @property
    def precisions(self) -> list[str]:
        return sorted({each.train.precision for job in self.jobs for each in job.experiments()})


class ExecutionBackend(ExitStack):
    """A context manager. What it has started ends with it."""

    #: Whether work runs on the caller's thread, and shares its output and its random generators.
    in_process = False

    def nodes(self) -> list[Node]:
        raise NotImplementedError

    def prepare(self, needs: Needs, say: Callable[[str], None]) -> None:
        """Call this before `limit` and `carry_out`."""
        raise NotImplementedError

    def limit(self) -> int:
        """The most trials that it takes at once."""
        raise NotImplementedError

    def carry_out(self, scheduler: Scheduler, monitor: StallMonitor) -> None:
        """Returns once all work has ended and the client has no more, or the sweep has stopped."""
        raise NotImplementedError

    def show_error(self, error: BaseException) -> None:
        """Called for each error in a step that the driver runs. The step's log has it too."""
