"""Put a plan's work on Ray: shared steps as tasks, then a Tune trial for each run."""

import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError, RayTaskError
from ray.tune.progress_reporter import TrialProgressCallback

from aac.config.errors import InputError
from aac.config.runtime import Runtime
from aac.data.features import are_whole
from aac.store.layout import runs_folder
from aac.store.steps import Step
from aac.sweep import worker
from aac.sweep.plan import Plan, Trial
from aac.sweep.shipping import ship_plugins

#: How often a trial is started again after its worker died. It continues from its checkpoint.
RESTARTS = 2

_TUNE_ENVIRONMENT = {
    # The run folders are the record: no TensorBoard files, and no state for `Tuner.restore`.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints a banner even when told to be silent
}


def run_features(plan: Plan, on_progress: Callable[[int, int], None]) -> None:
    parts = [part for job in plan.features for part in job.parts() if not are_whole(part.folder)]
    waiting = list(map(ray.remote(num_cpus=1)(worker.features_part_task).remote, parts))
    done, total = 0, sum(len(part.clips) for part in parts)
    while waiting:
        (ended,), waiting = ray.wait(waiting)
        with suppress(RayError):
            done += ray.get(ended)
        on_progress(done, total)

    task = ray.remote(num_cpus=1)(worker.features_task)
    outcomes = [task.remote(job, plan.redo) for job in plan.features]
    faults = [_wait(ref, job.step) for ref, job in zip(outcomes, plan.features, strict=True)]
    if any(faults):
        raise InputError("\n".join(filter(None, faults)))


def run_proxies(plan: Plan, runtime: Runtime, on_done: Callable[[int], None]) -> None:
    """`on_done` is told how many have ended."""
    task = ray.remote(num_cpus=runtime.cpus, num_gpus=runtime.gpus)(worker.proxy_task)
    outcomes = [task.remote(job, runtime, plan.redo) for job in plan.proxies]
    for count, (ref, job) in enumerate(zip(outcomes, plan.proxies, strict=True), start=1):
        _wait(ref, job.step)
        on_done(count)


def _wait(outcome: Any, step: Step) -> Any:
    """A task's result. If it failed, the step's folder says why."""
    try:
        return ray.get(outcome)
    except RayError as error:
        if step.failure() is None:
            step.fail(_cause(error), str(error))
        return None


def _cause(error: BaseException | None) -> str:
    if isinstance(error, RayTaskError):
        return f"{type(error.cause).__name__}: {error.cause}"
    return f"its worker died ({type(error).__name__}); it may have run out of memory"


def run_trials(
    plan: Plan,
    groups: Sequence[Sequence[Trial]],
    runtime: Runtime,
    on_epoch: Callable[[Sequence[Trial], dict[str, Any]], None],
    on_end: Callable[[Sequence[Trial]], None],
) -> None:
    """One Tune trial for each group of trials that share their weights."""
    os.environ.update(_TUNE_ENVIRONMENT)
    # Tune logs each dead worker with a page of traceback; `_Relay` keeps it in the run's folder.
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    ship_plugins(trial.training.experiment for group in groups for trial in group)
    decodings = [[trial.job.decoding for trial in group] for group in groups]
    trainable = tune.with_parameters(
        worker.trial, groups=decodings, runtime=runtime, redo=plan.redo
    )
    # Tune wants a folder that every node can write, and the root is one.
    with (
        tempfile.TemporaryDirectory(
            prefix=".tune-", dir=runs_folder(plan.root), ignore_cleanup_errors=True
        ) as storage,
        warnings.catch_warnings(action="ignore"),
    ):
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": runtime.cpus, "gpu": runtime.gpus}),
            param_space={"group": tune.grid_search(list(range(len(groups))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                name=Path(storage).name.lstrip("."),
                storage_path=storage,
                verbose=0,
                callbacks=[_Relay(groups, on_epoch, on_end)],
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
            ),
        ).fit()


class _Relay(TrialProgressCallback):
    """Passes Tune's events to the driver, in place of the callback that would print them."""

    def __init__(
        self,
        groups: Sequence[Sequence[Trial]],
        on_epoch: Callable[[Sequence[Trial], dict[str, Any]], None],
        on_end: Callable[[Sequence[Trial]], None],
    ) -> None:
        super().__init__()
        self._groups, self._on_epoch, self._on_end = groups, on_epoch, on_end

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never asked for

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "epoch" in result:
            self._on_epoch(self._groups[trial.config["group"]], result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._on_end(self._groups[trial.config["group"]])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        group = self._groups[trial.config["group"]]
        group[0].training.step.fail(_cause(trial.get_pickled_error()), str(trial.get_error()))
        self._on_end(group)
