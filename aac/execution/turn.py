"""One turn on a device, as every back end runs it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING

from aac.common.errors import InputError, cause_of
from aac.common.process_state import environment
from aac.config.experiment import options_of, plugins_of
from aac.config.runtime import Runtime
from aac.execution.work import Busy, Ending, Failure, Work
from aac.store.lease import Held, Lost
from aac.store.plugin_inputs import check_inputs
from aac.store.plugin_pickle import dumps
from aac.store.plugin_source import plugin_modules
from aac.store.results import Epoch
from aac.store.steps import Step
from aac.store.watchdog import StepCancelled, milestone

if TYPE_CHECKING:
    from aac.stages.base import Job

#: Gives the context in which one step runs, such as its watchdog.
Around = Callable[[Step], AbstractContextManager[object]]


def shipped(work: Work) -> tuple[bytes, dict[str, str | None]]:
    """The work with its plug-ins' code, which a node may not see, and their variables."""
    from aac.stages.base import with_upstream  # a worker imports no stage before its work

    jobs = with_upstream(work.jobs)  # a parent travels with its child, and may have other plug-ins
    plugins = [own for job in jobs for each in job.experiments() for own in plugins_of(each)]
    modules = {module for own in plugins for module in plugin_modules(own.cls)}
    variables = {name: os.environ.get(name) for own in plugins for name in own.environment}
    return dumps(work, modules), variables


def take_turn(
    work: Work, runtime: Runtime, around: Around, on_epoch: Callable[[Epoch], None]
) -> Ending:
    """A step that fails leaves its cause in its folder, and one that is cancelled stays due.

    torch must have been imported.
    """

    def epoch_ended(entry: Epoch) -> None:
        numbers = (f"{name} {value:.4g}" for name, value in entry.items() if name != "epoch")
        work.job.step.note(f"epoch {entry['epoch']}: {', '.join(numbers)}")
        on_epoch(entry)

    def run(job: Job) -> Ending:
        def within() -> None:
            with suppress(StepCancelled), around(job.step):
                milestone()  # it may have been cancelled before it began
                job.run(runtime, on_epoch=epoch_ended, until=work.until)

        return _check_plugin_inputs(work.job, job.step) or attempt(job.step, within)

    with _keeping_to(runtime.cpus):
        if (ending := run(work.job)) or work.job.step.is_due():
            return ending
        endings = list(map(run, work.followers))
    busy = [ending for ending in endings if isinstance(ending, Busy)]
    return next(filter(None, busy or endings), None)


def attempt(step: Step, stage: Callable[[], None], *passed: type[Exception]) -> Ending:
    try:
        stage()
    except (Held, Lost):
        return Busy(step)
    except passed:
        raise
    except (Exception, SystemExit) as error:
        return Failure.of(step, cause_of(error))
    return None


def _check_plugin_inputs(job: Job, step: Step) -> Failure | None:
    """The step fails if a plug-in would read other files here than the job's key names."""
    try:
        for experiment in job.experiments():
            for own in plugins_of(experiment):
                if own.kind != "metric":
                    check_inputs(own, options_of(experiment, own), job.step.inputs["settings"])
    except InputError as error:
        step.fail(str(error))
        return Failure.of(step, str(error))
    return None


@contextmanager
def _keeping_to(cpus: int) -> Iterator[None]:
    """Limit the BLAS and tokenizer threads to the trial's CPUs. torch sets its own limit."""
    from threadpoolctl import threadpool_limits

    with environment({"RAYON_NUM_THREADS": str(cpus)}), threadpool_limits(cpus):
        yield
