"""Carry out a plan, scoring each trial as it ends and keeping progress and MLflow up to date."""

import threading
from bdb import BdbQuit
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from aac.common.errors import and_list, cause_of, count
from aac.common.files import read_json
from aac.config.runtime import Runtime
from aac.execution.backend import ExecutionBackend, Needs
from aac.execution.cancellation import Cancellations, steps_of
from aac.execution.progress import Progress
from aac.execution.ray.cluster import wind_down_on_sigterm
from aac.execution.scheduler import Scheduler
from aac.execution.stalls import Show, StallMonitor
from aac.execution.task_thread import TasksAtOnce, TaskThread
from aac.execution.work import Failure, Work
from aac.metrics.meteor import Meteor
from aac.metrics.names import METRICS, headline
from aac.metrics.plugin_process import close_metric_processes
from aac.metrics.spice import Spice
from aac.planning.cancelled import without_cancelled
from aac.planning.plan import Plan, Trial, due_inputs, in_running_order
from aac.planning.seed_stages import stage_lines
from aac.stages.base import Job
from aac.stages.plugin_scores import metrics_of
from aac.stages.rescoring import refresh_plugin_metrics
from aac.store.ancestry import parents_in
from aac.store.layout import SCORES, parses_folder
from aac.store.lease import Held, Lost
from aac.store.looks import record_look
from aac.store.results import Epoch
from aac.store.steps import Step
from aac.tracking.follower import Follower

#: How long an interrupted sweep waits for scoring that cannot be interrupted, such as an import.
_GRACE_SECONDS = 2


class PlanRunner:
    """Scoring runs on a thread of the driver: no GPU waits for Java, and Java starts once.

    If trials run in this process, nothing runs beside them. Another thread would disturb a debugger
    and a profile, and could draw from the random generators that a trial has seeded.
    """

    def __init__(
        self,
        plan: Plan,
        plan_again: Callable[[], Plan],
        runtime: Runtime,
        at_once: int,
        backend: ExecutionBackend,
    ) -> None:
        self.plan, self._plan_again, self._runtime = plan, plan_again, runtime
        self._backend, here = backend, backend.in_process
        self._progress = Progress(at_once, shared=here)
        self.cancellations = Cancellations(plan, self._cancelled)
        unwanted, show = self.cancellations.unwanted, self._progress.show
        self._stalls = StallMonitor(plan.root, plan.manifest.name, self.say, show, unwanted)
        self._mirror = Follower(plan.root, plan.manifest, warn=self.say, start=False)
        self._scheduler = Scheduler(self, unwanted)
        self._groups: dict[Work, list[Trial]] = {}
        #: By training, the configurations that it is part of.
        self._rows_of: dict[Step, set[str]] = {}
        self._expect(plan)
        #: Set when a trial has ended, whose scores may earn some configuration more seeds.
        self._scored = threading.Event()
        self._prepared = False
        #: Whether a stage has trials that were left to the next runner.
        self.postponed = False
        self._scorers = {"meteor": Meteor(), "spice": Spice(parses_folder(plan.root))}
        self._scoring = TasksAtOnce() if here else TaskThread("scoring")
        self._closing = threading.Event()
        self._failures: list[tuple[Trial, Failure]] = []
        #: If the sweep stopped early: a line that says why, and how many trials never ran.
        self.stopped: str | None = None
        self.mirrored = False

    @property
    def failures(self) -> list[str]:
        """For each trial that failed: its name, the cause, and its log. No cancelled one counts."""
        cancelled = self.cancellations.covers
        return [f"{t.label}: {failure}" for t, failure in self._failures if not cancelled(t.config)]

    def run(self) -> None:
        wind_down_on_sigterm()
        try:
            with self._stalls:
                try:
                    self._run()
                finally:
                    self._stop_scoring()
        finally:
            self._progress.close()
            self.mirrored = self._mirror.close()

    def _run(self) -> None:
        if not self._backend.in_process:
            self._warm_up_scorers()
            self._mirror.start()
        self._start(self.plan)
        while True:
            if self._groups:
                self._backend.carry_out(self._scheduler, self._stalls)
            if left := sum(map(len, self._groups.values())):
                self.stopped = f"Stopped early, with {left} not started: {self._scheduler.stopped}."
            self._scoring.wait()
            if not self.stopped and self._grow():
                continue
            if self.plan.unfinished:  # a plug-in metric may have changed meanwhile
                recompute_plugin_metrics(self.plan, self.say, self._progress.show)
                self._scored.set()
            if self.stopped or not self._grow():
                break
        self._scoring.finish()

    def _warm_up_scorers(self) -> None:
        """Java loads its tables while MLflow and Ray start, which leaves cores idle."""
        if trial := next((each for each in self.plan.trials if each.pending_on("device")), None):
            for name in trial.job.computable() & self._scorers.keys():
                self._scorers[name].warm_up()

    def _expect(self, plan: Plan) -> None:
        epochs = {job.step.key: job.epochs_left() for job in plan.trainings}
        after = {job.step.key: job.parent.step.key for job in plan.trainings if job.parent}
        self._progress.add(len(plan.unfinished), epochs, after)
        self._parents = parents_in(plan.manifest)
        for trial in plan.unfinished:
            for job in trial.training.chain:
                self._rows_of.setdefault(job.step, set()).add(trial.config)

    def _start(self, plan: Plan) -> None:
        for trial in plan.unfinished:
            if not trial.pending_on("device"):
                self._scoring.add(partial(self._finish, trial, None))
        if groups := in_running_order(plan):
            self._schedule(plan, groups)

    def _grow(self) -> bool:
        """Add the seeds that the latest scores have earned, and say whether there were any."""
        if not (self.plan.manifest.staging and self._scored.is_set()):
            return False
        self._scored.clear()
        grown = without_cancelled(self._plan_again())
        if grown.manifest == self.plan.manifest:
            return False
        grown.manifest.update(grown.root)
        record_look(grown.root, [grown.manifest])
        for line in stage_lines(grown.root, self.plan.manifest, grown.manifest):
            self.say(line)
        known = {trial.label for trial in self.plan.trials}
        new = [trial for trial in grown.trials if trial.label not in known]
        # The scheduler never takes up a step again that it has dropped for a cancelled row.
        unwanted = self.cancellations.unwanted()
        kept = [trial for trial in new if not steps_of([trial]) & unwanted]
        self.postponed |= len(kept) < len(new)
        self.plan = replace(grown, trials=[*self.plan.trials, *kept])
        self.cancellations.follow(self.plan)
        self._mirror.follow(grown.manifest)
        added = replace(grown, trials=kept, shared=due_inputs(kept))
        self._expect(added)
        self._start(added)
        return bool(added.unfinished)

    def _stop_scoring(self) -> None:
        self._closing.set()
        self._stalls.cancel()
        for metric in self._scorers.values():
            metric.cancel()
        if self._scoring.abandon(_GRACE_SECONDS):  # or else its subprocesses end with this process
            for metric in self._scorers.values():
                metric.close()
            close_metric_processes()

    def _schedule(self, plan: Plan, groups: list[list[Trial]]) -> None:
        due = [trial for group in groups for trial in group]
        if not self._prepared:
            # A later stage has only more seeds, of any configuration.
            every = self.plan.trials if plan.manifest.staging else due
            jobs = [job for trial in every for job in trial.pending or trial.jobs]
            self._backend.prepare(Needs(self._runtime, plan.root, jobs), self.say)
            self._prepared = True
        parents = {job.step: job for job in plan.parents}
        for group in groups:
            lead = group[0].training
            own = {job.step: job for trial in group for job in trial.pending_on("device")}
            followers = tuple(job for step, job in own.items() if step != lead.step)
            work = Work(lead, followers, as_parent=parents.get(lead.step))
            self._groups[work] = group
            self._scheduler.add(work)
        shared = Counter(
            "parent" if job.step in parents else f"{job.step.stage} step"
            for job in plan.shared
            if job.stage.runs_on == "device"
        )
        parts = [
            *(count(n, what) for what, n in shared.items()),
            count(len(due), "ensemble" if due[0].is_ensemble else "trial"),
        ]
        self.say(f"Running {and_list(parts)}")

    def say(self, line: str) -> None:
        self._progress.say(line)

    def name_of(self, work: Work, step: Step) -> str:
        if not (group := self._groups.get(work)):
            parent = self._parents.get(work.job.step.key)
            return parent.label if parent else work.job.name()
        return next((t for t in group if any(job.step == step for job in t.jobs)), group[0]).label

    def more(self) -> None:
        """Schedule the next stage of seeds, if any. A plain grid is scheduled at the start."""
        self._grow()

    def epoch_ended(self, work: Work, entry: Epoch) -> None:
        step, (experiment,) = work.job.step, work.job.experiments()
        self._progress.epoch(step.key, experiment.train.epochs - entry["epoch"], entry["seconds"])
        self._mirror.changed(self._rows_of[step])

    def ended(self, work: Work, failure: Failure | None) -> None:
        self._progress.training_ended(work.job.step.key)
        for parent in self._groups[work][0].training.chain[:-1] if failure else ():
            self._progress.training_ended(parent.step.key)
        self._scoring.raise_error()
        for trial in self._groups.pop(work):
            self._scoring.add(partial(self._finish, trial, failure))

    def _cancelled(self, names: Collection[str], unwanted: Collection[Step]) -> None:
        for step in unwanted:
            self._progress.training_ended(step.key)
        self._mirror.changed(names)
        for name in names:
            self.say(f"  {name} is cancelled; the rest go on")

    def _finish(self, trial: Trial, failure: Failure | None) -> None:
        """`failure` is the first of all the trials that share this one's weights."""
        if self.cancellations.covers(trial.config) and any(job.is_due() for job in trial.pending):
            self._progress.trial_ended(f"{trial.label}  cancelled")
            self._mirror.changed([trial.config])
            return
        undone = [job.step for job in trial.pending_on("device") if failure and job.is_due()]
        if failure and undone and failure.stage != "train":
            cause = undone[0].failure() or failure.cause
            failure = failure if cause == failure.cause else Failure.of(undone[0], cause)
        failure = failure if undone else None
        for job in trial.pending_on("driver"):
            if not any(above.step.is_due() for above in job.reads):
                failure = self._run_here(job, trial.label) or failure
        if self._closing.is_set():
            return
        if failure:
            self._failures.append((trial, failure))
        outcome = f"FAILED: {failure.cause.splitlines()[0]}" if failure else self._outcome(trial)
        self._progress.trial_ended(f"{trial.label}  {outcome}")
        self._mirror.changed([trial.config])
        self._scored.set()

    def _run_here(self, job: Job, label: str) -> Failure | None:
        while not self._closing.is_set():
            try:
                with self._stalls.watching(job.step, label):
                    job.run(scorers=self._scorers)
                break
            except (Held, Lost):
                self._closing.wait(0.5)
            except BdbQuit:
                raise KeyboardInterrupt from None
            except (Exception, SystemExit) as error:
                self._backend.show_error(error)
                self._scheduler.breaker.saw(cause := cause_of(error))
                return Failure.of(job.step, cause)
        return None

    def _outcome(self, trial: Trial) -> str:
        # Validation only: watching test scores arrive invites choosing by them.
        stored = read_json(trial.job.step.folder / SCORES)
        scores = stored["scores"].get("val", {})
        metric = headline(scores)
        outcome = f"validation {METRICS[metric]} {scores[metric]:.3f}" if scores else "done"
        trained = trial.training.step.require()
        members = count(len(trial.job.decoding.members), "seed")
        remarks = [members if trial.is_ensemble else f"epoch {trained.details['chosen_epoch']}"]
        if "train" in trial.due and trained.details["restarted"]:
            remarks.append(trained.details["restarted"])
        foreseen = trial.job.lacking().values()
        lacks = [(name, why) for name, why in stored["unavailable"].items() if why not in foreseen]
        # The reason for a built-in metric names it.
        remarks += dict.fromkeys(
            why if name in METRICS else f"{name} n/a: {why}" for name, why in lacks
        )
        return f"{outcome} ({'; '.join(remarks)})"


def run_plan(
    plan: Plan,
    plan_again: Callable[[], Plan],
    runtime: Runtime,
    at_once: int,
    backend: ExecutionBackend,
) -> PlanRunner:
    """A configuration whose cancellation is undone meanwhile runs after the others."""
    while True:
        runner = PlanRunner(without_cancelled(plan), plan_again, runtime, at_once, backend)
        runner.run()
        undone = [] if runner.stopped else runner.cancellations.undone()
        if runner.stopped or not (undone or runner.postponed):
            return runner
        if undone:
            print(f"Continuing {and_list(undone)}, no longer cancelled")
        plan = plan_again()


def recompute_plugin_metrics(
    plan: Plan, say: Callable[[str], None], show: Show | None = None
) -> None:
    trials = [trial for trial in (*plan.trials, *plan.ensembles) if metrics_of(trial.job)]
    if not trials:
        return
    wind_down_on_sigterm()
    labels = {job.step: trial.label for trial in trials for job in trial.scorings}
    with StallMonitor(plan.root, plan.manifest.name, say, show) as monitor:
        monitor.callback(close_metric_processes)
        jobs = (job for trial in trials for job in trial.scorings)
        refresh_plugin_metrics(jobs, say, lambda step: monitor.watching(step, labels[step]))
