"""From a run's captions to its corpus and per-clip scores."""

import csv
import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from aac.config.experiment import options_of, plugins_of
from aac.data.corpus import Split
from aac.metrics.meteor import Meteor
from aac.metrics.plugged import score_with
from aac.metrics.scorer import Scorer, Scores, lacking_here
from aac.stages.jobs import VERSIONS, ScoreJob
from aac.store.files import write_csv, write_json
from aac.store.layout import SCORES, captions_file, per_clip_file


def score_is_due(job: ScoreJob, redo: Collection[str] = ()) -> bool:
    """Scoring is also due where it went without Java, and this machine has it."""
    if job.step.is_due(redo):
        return True
    return bool(job.step.require().details["lacked_java"]) and not lacking_here()


def run_score(job: ScoreJob, meteor: Meteor, redo: Collection[str] = ()) -> None:
    with job.step.claim():
        if not score_is_due(job, redo):
            return
        started, decoded = time.time(), job.decoding.step.require()
        summary: dict[str, Any] = {"scores": {}, "unavailable": {}, "signatures": {}}
        experiment = job.decoding.training.experiment
        files, lacked_java = [SCORES], False
        for split in (source.split for source in job.decoding.splits):
            captions = _read_captions(job.decoding.step.folder, split)
            scores = _scorer(split)(captions, meteor)
            for own in plugins_of(experiment, "metric"):
                metric = own.cls(**options_of(experiment, own))
                scores.metrics[own.column] = score_with(metric, captions, split.captions)
            summary["scores"][split.name] = {name: s.corpus for name, s in scores.metrics.items()}
            summary["unavailable"] |= scores.unavailable
            summary["signatures"][split.name] = _signature(split, scores)
            lacked_java |= "meteor" in scores.unavailable or not scores.exact_tokens
            names = [clip.name for clip in split.clips]
            rows = zip(names, *(score.per_clip for score in scores.metrics.values()), strict=True)
            files.append(per_clip_file(split.name))
            write_csv(job.step.work / files[-1], ["file_name", *scores.metrics], rows)
        write_json(job.step.work / SCORES, summary)
        job.step.publish(files, [decoded], started, details={"lacked_java": lacked_java})


@lru_cache(maxsize=4)
def _scorer(split: Split) -> Scorer:
    return Scorer(split.captions)


def _read_captions(folder: Path, split: Split) -> list[str]:
    with (folder / captions_file(split.name)).open(encoding="utf-8", newline="") as file:
        by_name = {row[0]: row[1] for row in csv.reader(file)}
    return [by_name[clip.name] for clip in split.clips]


def _signature(split: Split, scores: Scores) -> str:
    tokenizer = "ptb" if scores.exact_tokens else "ptb-unverified"
    return (
        f"scorer:aac-{VERSIONS['score']}|tokenizer:{tokenizer}|clips:{len(split.clips)}"
        f"|audio:{split.audio_digest[:10]}|references:{split.caption_digest[:10]}"
    )
