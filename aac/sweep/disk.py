"""The disk that a plan needs, and how much of it is free."""

import shutil
from pathlib import Path
from typing import NamedTuple

from aac.config.experiment import plugins_of
from aac.config.runtime import Runtime
from aac.data.vocabulary import Vocabulary
from aac.stages.jobs import TrainJob
from aac.sweep.footprint import encoded_bytes, features_bytes, proxies_bytes, weights_bytes
from aac.sweep.plan import Plan

#: A checkpoint has the weights, the best so far, and Adam's two moments. A trial holds two.
_CHECKPOINT = 4
#: For each clip of a decoded split: its caption and its scores, here and in MLflow's copy.
_BYTES_PER_CLIP = 600


class Need(NamedTuple):
    #: With the stored outputs of frozen encoders.
    features: int
    runs: int
    #: At the most, while trials run: checkpoints, and a split's features before they are joined.
    passing: int
    #: Whether there are plug-in models, whose size is not known.
    partial: bool

    @property
    def total(self) -> int:
        return self.features + self.runs + self.passing


def disk_need(plan: Plan, runtime: Runtime, at_once: int) -> Need:
    features = list(map(features_bytes, plan.features))
    words: dict[object, int] = {}
    weights = []
    for job in plan.trainings:
        kind = (len(job.train), job.experiment.train.characters)
        if kind not in words:
            words[kind] = len(Vocabulary.of(job.captions, kind[1]))
        weights.append(weights_bytes(job, words[kind]))
    kept = sum(weights) * (1 + _CHECKPOINT * runtime.keep_checkpoint)
    kept += sum(map(proxies_bytes, plan.proxies))
    decoded = (job.split for trial in plan.due("score") for job in trial.job.decoding.splits)
    kept += sum(len(split.clips) for split in decoded) * _BYTES_PER_CLIP
    checkpoints = 2 * _CHECKPOINT * sum(sorted(weights, reverse=True)[:at_once])
    partial = any(
        plugins_of(job.experiment, kind)
        for job in plan.trainings
        for kind in ("encoder", "decoder")
    )
    return Need(
        sum(features) + sum(map(encoded_bytes, plan.encodings)),
        kept,
        max(checkpoints, sum(features)),
        partial,
    )


def checkpoint_bytes(job: TrainJob, words: int) -> int:
    """What a paused training holds."""
    return 2 * _CHECKPOINT * weights_bytes(job, words)


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
