"""Compute a scheduler's features as Ray tasks, without ever blocking the driver for long.

Ray never gives a task's worker to a trial, so each would import torch. For a small corpus that
takes longer than its features, which `as_trials` therefore leaves to the trials' workers.
"""

import pickle
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from aac.common.errors import InputError
from aac.common.progress import Meter
from aac.common.source import snapshot
from aac.data.features import are_whole
from aac.execution.ray import worker
from aac.execution.scheduler import Scheduler
from aac.execution.work import Busy, Failure, Work
from aac.stages.features import FeaturesJob


@dataclass
class _Split:
    job: FeaturesJob
    #: By task: its number of clips.
    parts: dict[Any, int]
    joining: Any = None


class FeatureTasks:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._meter = scheduler, Meter("  features")
        self._splits: list[_Split] = []
        self._faults: list[str] = []
        self._done = self._total = 0
        self._source = ray.put(snapshot())
        self._part = ray.remote(num_cpus=1)(worker.features_part_task)
        self._join = ray.remote(num_cpus=1)(worker.features_task)

    @property
    def busy(self) -> bool:
        return bool(self._splits or self._scheduler.features)

    def advance(self, patience: float = 0) -> None:
        """Raises `InputError` where the corpus is at fault, once every split has had its turn."""
        self._splits += map(self._begin, self._take())
        tasks = [t for split in self._splits for t in (*split.parts, split.joining) if t]
        if tasks:
            ray.wait(tasks, timeout=patience)
        else:
            time.sleep(patience)
        ended = set(ray.wait(tasks, num_returns=len(tasks), timeout=0)[0]) if tasks else set()
        self._splits = [split for split in self._splits if not self._has_ended(split, ended)]
        if self._total:
            self._meter(self._done, self._total)
        if self._faults and not self._splits:
            raise InputError("\n".join(self._faults))

    def as_trials(self) -> list[Work]:
        """The features that are due, if no split has more than one part. Else they stay due."""
        if any(len(job.parts()) > 1 for job in self._scheduler.features):
            return []
        return [Work(job) for job in self._take()]

    def trial_ended(self, job: FeaturesJob) -> None:
        """If the trial did not finish them, a task meets the same fault and reports it."""
        if job.is_due():
            self._splits.append(self._begin(job))
        else:
            self._scheduler.shared_ended(job.step, None)

    def _take(self) -> list[FeaturesJob]:
        jobs, self._scheduler.features = self._scheduler.features, []
        if jobs:
            clips = sum(len(job.split.clips) for job in jobs)
            self._scheduler.client.say(f"Computing features of {clips} clips")
        return jobs

    def _begin(self, job: FeaturesJob) -> _Split:
        parts = [part for part in job.parts() if not are_whole(part.folder)]
        self._total += sum(len(part.clips) for part in parts)
        return _Split(
            job,
            {
                self._part.remote(self._source, job.step, pickle.dumps(p)): len(p.clips)
                for p in parts
            },
        )

    def _has_ended(self, split: _Split, ended: set[Any]) -> bool:
        step = split.job.step
        self._done += sum(split.parts.pop(task) for task in ended & split.parts.keys())
        if not split.parts and not split.joining and not step.owner():
            split.joining = self._join.remote(self._source, pickle.dumps(split.job))
        if split.joining not in ended:
            return False
        ending: object = None
        with suppress(RayError):
            ending = ray.get(split.joining)
        if isinstance(ending, Busy):
            split.joining = None
            return False
        if isinstance(ending, InputError):
            self._faults.append(str(ending))
            return True
        if ending is None and step.is_due():
            step.fail(cause := "its workers died; they may have run out of memory")
            ending = Failure.of(step, cause)
        self._scheduler.shared_ended(step, ending if isinstance(ending, Failure) else None)
        return True
