"""What a Tune trial runs. A stage that fails leaves its cause in its folder, and says it."""

from __future__ import annotations

import pickle
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ray import cloudpickle, get_runtime_context, tune
from ray.experimental import internal_kv

from aac.common.debugging import skipping_breakpoints
from aac.common.errors import cause_of
from aac.common.process_state import environment, import_lasting
from aac.execution.ray.worker import as_the_driver, logged
from aac.execution.turn import take_turn
from aac.execution.work import Failure, Order
from aac.store.results import Epoch
from aac.store.steps import Step
from aac.store.watchdog import Watch

#: Where a trial finds its work in Ray's key-value store. Tune would keep a config for ever.
NAMESPACE = "aac"


class Retired(Exception):
    """Makes Tune drop a worker that a fault may have spoilt, as a CUDA error does for good."""


class _Stopped(BaseException):
    """Tune is ending the trial."""


def run_trial(config: Mapping[str, str]) -> None:
    stored = internal_kv._internal_kv_get(config["work"], namespace=NAMESPACE)
    order: Order = pickle.loads(stored)

    @contextmanager
    def around(step: Step) -> Iterator[None]:
        with logged(step), Watch(order.progress_file, step, order.stall_threshold, timer=True):
            try:
                yield
            except BdbQuit as error:
                step.fail(cause_of(error), traceback.format_exc())
                raise

    with (
        as_the_driver(order.source),
        suppress(_Stopped),
        environment(order.variables),
        skipping_breakpoints(lambda line: _report({"warning": line})),
    ):
        _report({"node": get_runtime_context().get_node_id()})
        with around(order.first_step):  # imports can hang too
            work = pickle.loads(order.pickled_work)
            import_lasting("torch")
            if order.first_step.stage in ("proxy", "train"):
                import_lasting("torch._dynamo")  # torch's optimisers would import it
        ending = take_turn(work, order.runtime, around, _report_epoch)
        _report({"ending": cloudpickle.dumps(ending)})
        if isinstance(ending, Failure) and not ending.diverged and order.runtime.gpus:
            raise Retired


def _report_epoch(entry: Epoch) -> None:
    _report({"entry": tuple(entry.items())})


def _report(news: dict[str, object]) -> None:
    try:
        tune.report(news)
    except SystemExit:
        raise _Stopped from None
