"""A search's decisions: what trains next, how far, and which settings are the finalists.

It is given trainings only, which hold nothing of the test split. Each decision is stored before it
is acted on, and each result with its cost, so a kill neither loses a trial nor counts one twice.
"""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from aac.common.shared_disk import exists, refresh
from aac.config.chains import chain_name, chain_of
from aac.config.experiment import Experiment
from aac.config.pace import losses_compare, pace_of
from aac.execution.work import Failure, Work
from aac.planning.plan import stored_settings
from aac.search.field import Candidate, Evidence, SearchField
from aac.search.halving import Ladder, rungs_for
from aac.stages.base import Job, with_upstream
from aac.stages.train import TrainJob
from aac.store.layout import PAUSE
from aac.store.lease import Held, Lease
from aac.store.results import Epoch, read_history
from aac.store.silence import Silence
from aac.store.steps import Step
from aac.store.study import RungResult, SearchTrial, Study
from aac.training.best_epoch import best_epoch

#: At most so many seconds of the hours' budget are forgotten in a kill, beside an epoch's.
_SAVE_EVERY = 30.0
#: The fractional parts of its multiples form a low-discrepancy sequence on [0, 1).
_GOLDEN = (5**0.5 - 1) / 2
#: The sampler is shown this many of the best trials, which is the most that TPE counts as good,
#: and this many of the latest.
_BEST_SHOWN, _LATEST_SHOWN = 25, 200


class Callback(Protocol):
    def save(self) -> None:
        """Store the study as it is now."""

    def save_change(self, trial: SearchTrial | None) -> None:
        """The same, where only the time, this trial and its cost have changed since."""

    def trial_moved(self, trial: SearchTrial, reused: bool) -> None:
        """It has reached a rung, or failed."""

    def epoch_ended(self, trial: SearchTrial) -> None: ...

    def show(self, running: Sequence[Silence]) -> None:
        """How long each running step has been silent."""

    def say(self, line: str) -> None: ...


def keys_of(job: TrainJob) -> dict[str, list[str]]:
    keys = {"train": [job.step.key]}
    for above in with_upstream(job.reads):
        keys.setdefault(above.step.stage, []).append(above.step.key)
    return keys


class Searcher:
    """A scheduler's client. It needs a `callback` before it hands out work."""

    callback: Callback

    def __init__(
        self,
        study: Study,
        field: SearchField,
        job_of: Callable[[Experiment], TrainJob],
        root: Path,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.study, self._field, self._job_of = study, field, job_of
        self._root, self._clock = root, clock
        self.at_once: Callable[[], int] = lambda: 1
        #: For work that is out: its trial, and the epochs that it has trained.
        self._out: dict[Work, tuple[SearchTrial, list[Epoch]]] = {}
        #: A heap of the trials that have a goal to reach and are not out, by their turn.
        self._waiting: list[tuple[bool, float, int]] = []
        self._tried = {trial.keys["train"][0] for trial in study.trials}
        #: By trial, the epochs since its last rung that attempts which failed were counted with.
        self._charged: Counter[int] = Counter()
        for stint in study.stints:
            self._charge(stint)
        self._is_stored = False
        self._failed_before = {trial.number for trial in study.trials if trial.failure}
        self._counted = self._saved = clock()
        #: Whether the sampler has found nothing that has not been tried.
        self.exhausted = False
        self._begin()

    def _begin(self) -> None:
        """Add a grid's cells, and try failed trials again."""
        study = self.study
        for trial in study.trials:
            trial.pace = trial.pace or pace_of(self._field.experiment(trial))
            if not trial.diverged:
                trial.failure = ""
            if trial.busy:
                self._queue(trial)
        # So early, the captions are barely formed and their scores are mostly noise. A study that
        # has ranked by them goes on so.
        self._by_loss = losses_compare(self._field.probes) and all(
            trial.first_loss is not None for trial in study.trials if trial.scores
        )
        self._ladder = Ladder(study.trials, eager=not study.terms.screen)
        if not study.trials:
            for candidate in self._field.listed():
                self._queue(self._add(candidate))

    def has_work(self) -> bool:
        """This takes the next decision, and stores nothing."""
        return self._next() is not None

    def more(self) -> Work | None:
        # Proposals that merely queued behind a proxy would be made in ignorance of each other.
        while len(self._out) < self.at_once() and (trial := self._next()):
            self.study.over = False
            job = self._job_of(self._field.experiment(trial))
            if job.step.is_due():
                self._save(trial)
                work = Work(job, until=trial.goal)
                self._out[work] = trial, []
                return work
            self._reached(trial, job, [])
        return None

    def epoch_ended(self, work: Work, entry: Epoch) -> None:
        if work in self._out:
            trial, trained = self._out[work]
            trained.append(entry)
            if self._clock() - self._saved >= _SAVE_EVERY:
                self._save()
            self.callback.epoch_ended(trial)

    def ended(self, work: Work, failure: Failure | None) -> None:
        trial, trained = self._out.pop(work)
        if failure:
            trial.diverged = failure.stage == "train" and failure.diverged
            self._failed(trial, failure.cause, trained)
        else:
            self._reached(trial, work.job, trained)

    def name_of(self, work: Work, step: Step) -> str:
        if work not in self._out:
            return work.job.name()
        trial, _ = self._out[work]
        return f"{trial.label} {trial.name}"

    def say(self, line: str) -> None:
        self.callback.say(line)

    def finish(self) -> None:
        """Name the finalists, once nothing is left to train."""
        self._count_time()
        study = self.study
        study.finalists, study.over = [t.number for t in self._ladder.best(study.keep)], True
        self.callback.save()
        for trial in study.trials if study.terms.screen else ():
            if study.state(trial) == "stopped":
                self._free_checkpoints(trial)

    def _queue(self, trial: SearchTrial) -> None:
        """Mix the order and put retries last, so that one faulty region cannot stop the search."""
        number = trial.number
        heapq.heappush(self._waiting, (number in self._failed_before, number * _GOLDEN % 1, number))

    def _next(self) -> SearchTrial | None:
        is_retry = bool(self._waiting) and self._waiting[0][0]
        if (not self._waiting or (is_retry and not self._ladder.scored)) and (
            further := self._further()
        ):
            return further
        return self.study.trials[heapq.heappop(self._waiting)[2]] if self._waiting else None

    def _further(self) -> SearchTrial | None:
        """A promotion or a proposal, if the budget allows."""
        study, ladder = self.study, self._ladder
        self._count_time()
        late = bool(study.trials and study.most_hours and study.seconds >= study.most_hours * 3600)
        full = study.most_trials is not None and len(study.trials) >= study.most_trials
        growing = not (study.terms.screen or full or late or self.exhausted)
        # Once the hours are spent, only the best of each pace is still finished.
        if best := ladder.next_to_promote(1 if late else study.keep, growing):
            best.goal = best.rungs[best.level]
            ladder.update(best)
            return best
        if not growing:
            return None
        shown = {t.number: t for t in (*ladder.best(_BEST_SHOWN), *study.trials[-_LATEST_SHOWN:])}
        evidence = Evidence(len(study.trials), [shown[number] for number in sorted(shown)])
        for beside in [ladder.unfilled, None] if ladder.unfilled else [None]:
            if new := self._field.propose(evidence, self._is_new, beside):
                return self._add(new)
        self.exhausted = True
        return self._further()

    def _is_new(self, experiment: Experiment) -> bool:
        return self._job_of(experiment).step.key not in self._tried

    def _add(self, candidate: Candidate) -> SearchTrial:
        experiment, trials = candidate.experiment, self.study.trials
        keys, pace, train = keys_of(self._job_of(experiment)), pace_of(experiment), experiment.train
        rungs = self._ladder.rungs_of(pace) or rungs_for(train.epochs, train.warmup_epochs)
        parents = {chain_name(e): stored_settings(e) for e in chain_of(experiment)[:-1]}
        facts = candidate.name, candidate.settings, keys, rungs, rungs[0]
        trials.append(SearchTrial(len(trials), *facts, parents=parents, pace=pace))
        self._tried.add(keys["train"][0])
        self._ladder.update(trials[-1])
        return trials[-1]

    def _reached(self, trial: SearchTrial, job: Job, trained: list[Epoch]) -> None:
        """Epochs beyond the goal stay unseen, so no decision depends on what the store holds."""
        metric, due = self.study.terms.metric, job.step.is_due()
        history = read_history(job.step, work=due)[: trial.goal]
        if len(history) < trial.goal or (due and not exists(job.step.work / PAUSE)):
            self._failed(trial, f"its epochs are gone from {job.step.folder}", trained)
            return
        # A run that had lost its checkpoint has trained more than the way from its last rung.
        cost = max(history[len(trial.scores) + self._charged[trial.number] :], trained, key=len)
        experiment = self._field.experiment(trial)
        trial.scores = [
            best_epoch(history[:n], experiment)[metric] for n in range(1, len(history) + 1)
        ]
        if self._by_loss:
            losses = (
                entry["val_loss"] for entry in history[: trial.rungs[0]] if "val_loss" in entry
            )
            trial.first_loss = min(losses, default=None)
        self._record(trial, cost)
        self.callback.trial_moved(trial, reused=not trained)
        if self.study.terms.screen:
            for lost in self._ladder.out_of_reach(trial, self.study.keep):
                self._free_checkpoints(lost)

    def _failed(self, trial: SearchTrial, cause: str, trained: list[Epoch]) -> None:
        trial.failure = cause
        self._record(trial, trained)
        self.callback.trial_moved(trial, reused=False)

    def _record(self, trial: SearchTrial, cost: list[Epoch]) -> None:
        if cost:
            reached, seconds = 0 if trial.failure else trial.goal, sum(e["seconds"] for e in cost)
            self.study.stints.append(RungResult(trial.number, reached, len(cost), seconds))
            self._charge(self.study.stints[-1])
        self._ladder.update(trial)
        self._save(trial)

    def _charge(self, stint: RungResult) -> None:
        self._charged[stint.trial] = (
            0 if stint.reached else self._charged[stint.trial] + stint.epochs
        )

    def _free_checkpoints(self, trial: SearchTrial) -> None:
        """Delete a stopped trial's checkpoints. They take space, and no screening resumes them."""
        step = trial.step(self._root)
        with suppress(Held, OSError), Lease(step.folder, patience=0):
            for file in refresh(step.work):
                if file.suffix == ".safetensors":
                    file.unlink()

    def _count_time(self) -> None:
        now = self._clock()
        if not self.study.over:
            self.study.seconds += now - self._counted
        self._counted = now

    def _save(self, trial: SearchTrial | None = None) -> None:
        self._count_time()
        self._saved = self._counted
        if self._is_stored:
            self.callback.save_change(trial)
        else:
            self.callback.save()
            self._is_stored = True
