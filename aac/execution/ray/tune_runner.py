"""Put a scheduler's work on Ray: features as tasks, and each turn on a device as a Tune trial."""

import logging
import os
import re
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import cloudpickle, kill, tune
from ray.exceptions import OutOfMemoryError, RayTaskError
from ray.experimental import internal_kv
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher

from aac.common.errors import cause_of
from aac.common.source import snapshot
from aac.execution.ray.capacity import Capacity
from aac.execution.ray.cluster import is_lost
from aac.execution.ray.feature_tasks import FeatureTasks
from aac.execution.ray.trial import NAMESPACE, run_trial
from aac.execution.scheduler import Scheduler
from aac.execution.stalls import StallMonitor
from aac.execution.turn import shipped
from aac.execution.work import Death, Ending, Failure, Order, Work
from aac.stages.features import FeaturesJob

_TUNE_ENVIRONMENT = {
    # The run folders are the record: no TensorBoard files, and no state for `Tuner.restore`.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the scheduler hands out no more than can start
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints a banner even when told to be silent
}
#: torch.compile may take minutes over any batch, so a stall needs so many times more silence.
_COMPILING = 5
_LOOK_EVERY = 1.0
_NODE_LOST = re.compile(r"node (has died|was terminated|is dead)|node.*marked dead", re.IGNORECASE)


def carry_out(scheduler: Scheduler, capacity: Capacity, monitor: StallMonitor) -> None:
    os.environ.update(_TUNE_ENVIRONMENT)
    # Tune logs each dead worker with a page of traceback; the scheduler keeps it in the run's log.
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    capacity.slots()  # checks the nodes, before any work
    features = FeatureTasks(scheduler)
    while not scheduler.stopped:
        # Without GPUs, trials would only take the CPUs that the features are using.
        if (capacity.runtime.gpus or not features.busy) and (first := scheduler.take()):
            TuneRunner(scheduler, features, capacity, monitor, [first]).run()
        # Only here, where the workers are new, and no plug-in can have changed torch's settings.
        elif not capacity.runtime.gpus and (small := features.as_trials()):
            TuneRunner(scheduler, features, capacity, monitor, small).run()
        elif scheduler.waiting:
            features.advance(patience=0.2)
        else:
            return


class TuneRunner:
    """One run of Tune. It ends when nothing can start, so that a waiting sweep holds no device."""

    def __init__(
        self,
        scheduler: Scheduler,
        features: FeatureTasks,
        capacity: Capacity,
        monitor: StallMonitor,
        first: list[Work],
    ) -> None:
        self._scheduler, self._features, self._capacity = scheduler, features, capacity
        self._runtime, self._monitor = capacity.runtime, monitor
        self._first = first
        #: By the key under which its trial finds it.
        self._out: dict[str, Work] = {}
        self._progress_files: dict[str, Path] = {}
        self._endings: dict[str, Ending] = {}
        self._nodes: dict[str, str] = {}
        #: When each trial was first seen to run although it is cancelled.
        self._unwanted_since: dict[str, float] = {}
        self._looked = time.monotonic()
        self._error: Exception | None = None

    def run(self) -> None:
        share = {"cpu": self._runtime.cpus, "gpu": self._runtime.gpus}
        # Trials give Tune no checkpoints, so only the driver uses its folder.
        with (
            tempfile.TemporaryDirectory(prefix="aac-tune-", ignore_cleanup_errors=True) as storage,
            warnings.catch_warnings(action="ignore"),
        ):
            tuner = tune.Tuner(
                tune.with_resources(run_trial, share),
                tune_config=tune.TuneConfig(
                    search_alg=_TrialSource(self), num_samples=-1, reuse_actors=True
                ),
                run_config=tune.RunConfig(
                    name=Path(storage).name,
                    storage_path=storage,
                    verbose=0,
                    # In a notebook, the default one would clear the cell's output.
                    progress_reporter=tune.CLIReporter(),
                    callbacks=[_EventRelay(self)],
                ),
            )
            try:
                tuner.fit()
            finally:
                for key in self._out:
                    internal_kv._internal_kv_del(key, namespace=NAMESPACE)

    def next_config(self) -> dict[str, str] | str | None:
        if self._error:
            raise self._error
        self._features.advance()
        if (work := self._take()) is None:
            return None if self._out else Searcher.FINISHED
        key = uuid.uuid4().hex
        order = cloudpickle.dumps(self._order(key, work))
        internal_kv._internal_kv_put(key, order, namespace=NAMESPACE)
        self._out[key] = work
        return {"work": key}

    def _order(self, key: str, work: Work) -> Order:
        pickled, variables = shipped(work)
        names = {step: self._scheduler.client.name_of(work, step) for step in work.steps}
        file = self._progress_files[key] = self._monitor.follow(names)
        threshold = self._monitor.threshold * (_COMPILING if self._runtime.compile else 1)
        first = self._scheduler.first_due(work)
        return Order(pickled, first, self._runtime, snapshot(), variables, file, threshold)

    def _take(self) -> Work | None:
        if len(self._out) >= self._capacity.limit():
            return None
        if self._first:
            return self._first.pop(0)
        return self._scheduler.take(ask=len(self._out) < self._capacity.slots())

    def on_result(self, key: str, result: dict[str, Any]) -> None:
        with self._kept_for_later():
            if "ending" in result:
                self._endings[key] = cloudpickle.loads(result["ending"])
                # At once, because Tune keeps only one worker for which it has no next trial.
                if isinstance(job := self._out[key].job, FeaturesJob):
                    self._features.trial_ended(job)
            elif "entry" in result:
                self._scheduler.epoch_ended(self._out[key], dict(result["entry"]))
            elif "node" in result:
                self._nodes[key] = result["node"]
            elif "warning" in result:
                self._scheduler.warn_once(result["warning"])

    def kill_cancelled(self, trials: Iterable[Any]) -> None:
        """A cancelled trial stops itself after its batch. One that hangs never gets there."""
        if (now := time.monotonic()) < self._looked + _LOOK_EVERY:
            return
        self._looked, grace = now, self._monitor.threshold / 2
        with self._kept_for_later():
            begun = (key for key in self._nodes if key not in self._endings)
            unwanted = [key for key in begun if self._scheduler.is_unwanted(self._out[key])]
            self._unwanted_since = {key: self._unwanted_since.get(key, now) for key in unwanted}
            late = {key for key, since in self._unwanted_since.items() if now - since > grace}
            for trial in trials if late else ():
                if trial.config["work"] in late and (actor := trial.temporary_state.ray_actor):
                    kill(actor)

    def ended(self, key: str, error: BaseException | None, trace: str) -> None:
        with self._kept_for_later():
            work, node = self._out.pop(key), self._nodes.pop(key, None)
            internal_kv._internal_kv_del(key, namespace=NAMESPACE)
            self._monitor.release(self._progress_files.pop(key))
            said, ending = key in self._endings, self._endings.pop(key, None)
            if not isinstance(work.job, FeaturesJob):
                ending = ending if said else _unreported_ending(work, node, error, trace)
                self._scheduler.ended(work, ending)
            elif not said:
                self._features.trial_ended(work.job)

    @contextmanager
    def _kept_for_later(self) -> Iterator[None]:
        """Tune would turn a callback's error into one of its own."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error


def _unreported_ending(
    work: Work, node: str | None, error: BaseException | None, trace: str
) -> Ending:
    """Classify a trial that exited without reporting a result."""
    if isinstance(error, RayTaskError):
        work.job.step.fail(cause := cause_of(error.cause), trace)
        return Failure.of(work.job.step, cause)
    memory = isinstance(error, OutOfMemoryError) or "running low on memory" in trace
    return Death(trace, is_lost(node) if node else bool(_NODE_LOST.search(trace)), memory)


class _TrialSource(Searcher):
    """Tune asks this for each trial. It is pickled for a restore that is never asked for."""

    def __init__(self, runner: TuneRunner) -> None:
        super().__init__(metric="unused", mode="max")
        self._runner = runner

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def suggest(self, trial_id: str) -> Any:
        return self._runner.next_config()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_EventRelay` hears this too, and with the cause."""


class _EventRelay(TrialProgressCallback):
    """Passes Tune's events on, in place of the callback that would print them."""

    def __init__(self, runner: TuneRunner) -> None:
        super().__init__()
        self._runner = runner

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self._runner.kill_cancelled(trials)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self._runner.on_result(trial.config["work"], result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._runner.ended(trial.config["work"], None, "")
        # Tune holds every trial to the end, and most of one is statistics that nothing reads.
        trial.run_metadata.metric_analysis.clear()
        trial.run_metadata.metric_n_steps.clear()

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # `get_error` would look in Tune's storage, where the driver's files arrive only later.
        pickled = trial.pickled_error_file
        error = cloudpickle.loads(Path(pickled).read_bytes()) if pickled else None
        trace = Path(trial.error_file).read_text(errors="replace")
        self._runner.ended(trial.config["work"], error, trace)
