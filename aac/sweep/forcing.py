"""What a sweep does for `--force`, before its first step and after its last."""

from contextlib import suppress

from aac.store.forcing import Redo, forced_stages, request_file
from aac.store.layout import HISTORY
from aac.store.lease import Held, Lease
from aac.sweep.plan import Plan


def drop_forced_checkpoints(plan: Plan) -> None:
    """A forced training starts afresh, also where it had stopped half-way."""
    begun = [job.step for job in plan.trainings if job.step.work.exists()]
    for step in begun if "train" in forced_stages(plan.redo) else ():
        with suppress(Held), Lease(step.folder, patience=0):
            for file in (*step.work.glob("checkpoint*.safetensors"), step.work / HISTORY):
                file.unlink(missing_ok=True)


def close_request(plan: Plan) -> None:
    """The request stays open while a result from before it remains, as after a failure."""
    if not isinstance(plan.redo, Redo) or not plan.redo.forced:
        return
    forced = Redo.forcing((), plan.redo.forced, plan.redo.forced_at)
    steps = (job.step for t in plan.trials for job in (t.training, t.job.decoding, t.job))
    if not any(step.record() and step.is_due(forced) for step in steps):
        request_file(plan.root, plan.manifest.name).unlink(missing_ok=True)
