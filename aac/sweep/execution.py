"""Carry out a plan, scoring each trial as it ends and keeping progress and MLflow up to date."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from aac.config.meter import Meter
from aac.config.runtime import Runtime
from aac.metrics.meteor import Meteor
from aac.metrics.names import METRICS, headline
from aac.metrics.spice import Spice
from aac.stages.jobs import FeaturesJob, ProxyJob
from aac.stages.score import lacking_for, run_score
from aac.store.files import read_json
from aac.store.layout import FAILURE, SCORES
from aac.store.steps import Step
from aac.sweep.cluster import Cluster, wind_down_on_sigterm
from aac.sweep.plan import Plan, Trial
from aac.sweep.progress import Progress
from aac.tracking.follower import Follower


class Execution:
    """Scoring runs on a thread of the driver: no GPU waits for Java, and Java starts once."""

    def __init__(self, plan: Plan, runtime: Runtime, at_once: int) -> None:
        self._plan, self._runtime = plan, runtime
        epochs = {job.step.key: job.experiment.train.epochs for job in plan.trainings}
        self._progress = Progress(len(plan.due("score")), epochs, at_once)
        self._mirror = Follower(plan.root, plan.manifest, warn=self._progress.say)
        self._meteor, self._spice = Meteor(), Spice()
        self._scoring = ThreadPoolExecutor(1)
        self._scored: list[Future[None]] = []
        #: For each trial that failed: its name, the cause, and where the traceback is.
        self.failures: list[str] = []

    def run(self, cluster: Cluster) -> None:
        wind_down_on_sigterm()
        try:
            for trial in self._plan.due("score"):
                for step in _steps(trial):
                    step.forget_failure()
                if trial.due == ("score",):
                    self._scored.append(self._scoring.submit(self._finish, trial))
            if self._plan.due("decode"):
                self._progress.say("Joining the cluster" if cluster.address else "Starting Ray")
                cluster.connect()
                self._run_on_ray()
            for scored in self._scored:
                scored.result()
        finally:
            self._scoring.shutdown(wait=False, cancel_futures=True)
            for metric in (self._meteor, self._spice):
                metric.cancel()
            self._scoring.shutdown()
            for metric in (self._meteor, self._spice):
                metric.close()
            self._progress.close()
            self._mirror.close()

    def _run_on_ray(self) -> None:
        from aac.sweep import scheduling  # imports Ray, which a finished sweep never needs

        plan, say = self._plan, self._progress.say
        if plan.features:
            say(f"Computing features of {sum(len(job.split.clips) for job in plan.features)} clips")
            scheduling.run_features(plan, Meter("  features"))
        if total := len(plan.proxies):
            say(f"Training {total} proxy space{'s' * (total > 1)} (stage 1)")
            scheduling.run_proxies(plan, self._runtime, lambda n: self._proxy_ended(n, total))

        groups: dict[str, list[Trial]] = {}
        for trial in plan.due("decode"):
            groups.setdefault(trial.training.step.key, []).append(trial)
        ready = [group for group in groups.values() if not self._blocked(group)]
        if ready:
            say(f"Running {sum(map(len, ready))} trials")
            scheduling.run_trials(plan, ready, self._runtime, self._epoch_ended, self._group_ended)

    def _proxy_ended(self, count: int, total: int) -> None:
        job = self._plan.proxies[count - 1]
        record = None if job.step.failure() else job.step.record()
        outcome = "last epoch kept" if record else "FAILED"
        if record and job.val:
            outcome = f"validation EER {record.details['val_eer']:.3f}"
        self._progress.say(
            f"  proxy {count}/{total}  m={job.settings.m} seed {job.seed}  {outcome}"
        )

    def _blocked(self, group: Sequence[Trial]) -> bool:
        """Fail the trials that need a shared step which has just failed."""
        training, decoding = group[0].training, group[0].job.decoding
        needed: list[FeaturesJob | ProxyJob] = [*decoding.splits]
        if "train" in group[0].due:
            needed += training.upstream
        attempted = {job.step for job in self._plan.features} | {j.step for j in self._plan.proxies}
        for step in (job.step for job in needed if job.step in attempted):
            if failure := step.failure():
                cause = f"its {step.stage} step failed: {failure['message']}"
                training.step.fail(cause, failure["traceback"])
                self._group_ended(group)
                return True
        return False

    def _epoch_ended(self, group: Sequence[Trial], entry: dict[str, Any]) -> None:
        training = group[0].training
        left = training.experiment.train.epochs - entry["epoch"]
        self._progress.epoch(training.step.key, left, entry["seconds"])
        self._mirror.changed(trial.config for trial in group)

    def _group_ended(self, group: Sequence[Trial]) -> None:
        self._progress.training_ended(group[0].training.step.key)
        self._scored += [self._scoring.submit(self._finish, trial) for trial in group]

    def _finish(self, trial: Trial) -> None:
        if not any(step.failure() for step in _steps(trial)):
            with suppress(Exception):  # the stage leaves the cause in its folder
                run_score(trial.job, self._meteor, self._plan.redo, self._spice)
        cause = _failure(trial)
        if cause:
            self.failures.append(f"{trial.label}: {cause}")
        outcome = f"FAILED: {cause.splitlines()[0]}" if cause else self._outcome(trial)
        self._progress.trial_ended(f"{trial.label}  {outcome}")
        self._mirror.changed([trial.config])

    def _outcome(self, trial: Trial) -> str:
        # Validation only: watching test scores arrive invites choosing by them.
        stored = read_json(trial.job.step.folder / SCORES)
        scores = stored["scores"].get("val", {})
        metric = headline(scores)
        outcome = f"validation {METRICS[metric]} {scores[metric]:.3f}" if scores else "done"
        trained = trial.training.step.require()
        remarks = [f"epoch {trained.details['chosen_epoch']}"]
        if "train" in trial.due and trained.details["restarted"]:
            remarks.append(trained.details["restarted"])
        if "train" in trial.due and self._runtime.gpus and trained.device == "cpu":
            remarks.append("trained on the CPU: torch cannot use the GPU that Ray gave it")
        foreseen = lacking_for(trial.job).values()
        remarks += dict.fromkeys(
            why for why in stored["unavailable"].values() if why not in foreseen
        )
        return f"{outcome} ({'; '.join(remarks)})"


def _steps(trial: Trial) -> tuple[Step, Step, Step]:
    return trial.training.step, trial.job.decoding.step, trial.job.step


def _failure(trial: Trial) -> str | None:
    for step in _steps(trial):
        if failure := step.failure():
            return f"{failure['message']}\n    see {step.folder / FAILURE}"
    # A stage that cannot write its result may not be able to write its failure either.
    return None if trial.job.step.record() else "nothing was stored; is the disk full?"
