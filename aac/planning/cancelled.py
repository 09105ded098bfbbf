"""Take the work of cancelled configurations out of a plan. Their rows stay in it."""

from dataclasses import replace

from aac.planning.plan import Plan, due_inputs
from aac.store.cancellations import cancelled_in


def without_cancelled(plan: Plan) -> Plan:
    """Apply this last, since `--force` would make their steps pending again."""
    if not (names := cancelled_in(plan.root, plan.manifest)):
        return plan
    trials = [
        replace(trial, pending=(), cancelled=True)
        if trial.config in names and trial.pending
        else trial
        for trial in plan.trials
    ]
    due = {job.step for job in plan.shared}
    return replace(plan, trials=trials, shared=due_inputs(trials, lambda job: job.step in due))
