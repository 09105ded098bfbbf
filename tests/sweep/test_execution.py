import sys

from aac import plugin
from aac.config.plugins import REGISTERED
from aac.config.runtime import Runtime
from aac.sweep.execution import Execution
from tests.support import quick_plan, run_in_process


def test_a_metric_that_exits_fails_its_trial_and_not_the_sweep(
    tmp_path, corpus, no_java, monkeypatch
):
    monkeypatch.setitem(REGISTERED, "Quits", None)  # and so gone afterwards

    @plugin("metric")
    class Quits:
        def __call__(self, captions, references):
            sys.exit()

    monkeypatch.setattr("aac.tracking.follower.Follower._follow", lambda _: None)
    grid = {"extra_metric": [Quits, "none"], "epochs": 1}
    for trial in quick_plan(tmp_path, corpus, grid, [0]).trials:
        run_in_process(trial.job)
    plan = quick_plan(tmp_path, corpus, grid, [0])
    execution = Execution(plan, Runtime(), 1)
    execution.run(cluster=None)
    (failure,) = execution.failures
    failed, scored = (trial.job.step for trial in plan.trials)
    assert failed.failure() == "its code called sys.exit(None)" and failed.failure() in failure
    assert scored.record()
