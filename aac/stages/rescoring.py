"""Make all of a sweep's runs have the same version of each plug-in metric.

A metric may read what is in no key, so only running it shows whether its stored scores still hold.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import deepcopy

from aac.common.errors import count
from aac.common.files import read_by_clip, read_json, write_csv, write_json
from aac.config.registry import Component
from aac.stages.plugin_scores import PluginScore, metrics_of, plugin_score
from aac.stages.score import ScoreJob
from aac.store.layout import SCORES, per_clip_file
from aac.store.lease import Held, Lost
from aac.store.steps import Step

#: Surrounds the computation for one score step, so that a hang there is noticed.
Watching = Callable[[Step], AbstractContextManager[object]]


def refresh_plugin_metrics(
    jobs: Iterable[ScoreJob], say: Callable[[str], None], watching: Watching = nullcontext
) -> None:
    """Recompute plug-in metrics for each scored job, unless another sweep is scoring it."""
    scored = [job for job in jobs if metrics_of(job) and job.step.record()]
    for name, own in {own.name: own for job in scored for own in metrics_of(job)}.items():
        having = [job for job in scored if any(each.name == name for each in metrics_of(job))]
        if changed := _refresh(having, own, watching):
            say(
                f"note: the metric {own.column} now gives different scores, so the stored scores "
                f"of {count(changed, 'finished run')} are replaced."
            )


def _refresh(jobs: Sequence[ScoreJob], own: Component, watching: Watching) -> int:
    """Returns how many runs' scores have changed."""
    probed: dict[str, str] = {}
    failed, changed, outdated = [], 0, False

    def compute(job: ScoreJob) -> PluginScore:
        with watching(job.step):
            return plugin_score(job, own, probed)

    for job in jobs:
        found, (scores, version) = compute(job), _stored(job, own.column)
        if found.failure:
            failed.append((job, found, scores))
            continue
        differs = any(found.scores[split].corpus != old for split, old in scores.items())
        # Rescoring a random metric on each command would give repeated chances of significance.
        if differs and compute(job).scores != found.scores:
            found.scores, differs = {}, False
        changed += differs
        outdated |= differs or found.version != version
        if differs or found.version != version or found.scores.keys() - scores.keys():
            _replace(job, own.column, found)
    # A failure may be temporary, so stored scores are dropped only if other runs have newer ones.
    for job, found, scores in failed:
        if outdated or not scores:
            _replace(job, own.column, found)
    return changed


def _stored(job: ScoreJob, column: str) -> tuple[dict[str, float], str | None]:
    """Its corpus score by split, and its version."""
    stored = read_json(job.step.folder / SCORES)
    scores = {split: own[column] for split, own in stored["scores"].items() if column in own}
    return scores, stored.get("metric_versions", {}).get(column)


def _replace(job: ScoreJob, column: str, found: PluginScore) -> None:
    """Without scores or a failure, only the version is replaced."""
    started, stored = time.time(), read_json(job.step.folder / SCORES)
    summary = deepcopy(stored)
    summary.setdefault("metric_versions", {})[column] = found.version
    tables = {s: read_by_clip(job.step.folder / per_clip_file(s)) for s in summary["scores"]}
    for split, scores in summary["scores"].items() if found.scores or found.failure else ():
        for row in (scores, summary["unavailable"], *tables[split].values()):
            row.pop(column, None)
        if score := found.scores.get(split):
            scores[column] = score.corpus
            for row, value in zip(tables[split].values(), score.per_clip, strict=True):
                row[column] = repr(value)
    if found.failure:
        summary["unavailable"][column] = found.failure
    if summary == stored:
        return
    with suppress(Held, Lost), job.step.claim() as claim:
        record = job.step.require()
        for split, rows in tables.items():
            header = list(next(iter(rows.values())))
            lines = (list(row.values()) for row in rows.values())
            write_csv(claim.draft / per_clip_file(split), header, lines)
        write_json(claim.draft / SCORES, summary)
        upstream = [job.decoding.step.require()]
        claim.publish(list(record.outputs), upstream, started, details=record.details)
        if found.traceback:
            job.step.note(found.traceback)
