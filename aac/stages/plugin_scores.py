"""A run's plug-in metrics. One that fails is n/a alone, and one that has changed is run again."""

import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aac.config.errors import InputError, cause_of
from aac.config.experiment import options_of, plugins_of
from aac.config.plugins import Plugin
from aac.data.corpus import Split
from aac.metrics.plugged import score_with
from aac.metrics.score import Score
from aac.stages.jobs import ScoreJob
from aac.store.files import digest, read_by_clip, read_json, write_csv, write_json
from aac.store.layout import CAPTION_COLUMNS, SCORES, captions_file, per_clip_file
from aac.store.plugin_inputs import check_inputs

_BROKEN = "broken"


@dataclass
class PluginScores:
    #: By split, then column.
    scores: dict[str, dict[str, Score]]
    unavailable: dict[str, str] = field(default_factory=dict)
    #: By column: `TERMS:VERSION`. Runs with the same terms, which are the metric's settings and
    #: the references, must have the same version to stand in one table.
    versions: dict[str, str] = field(default_factory=dict)
    tracebacks: list[str] = field(default_factory=list)


def read_captions(job: ScoreJob, split: Split) -> list[str]:
    rows = read_by_clip(job.decoding.step.folder / captions_file(split.name))
    return [rows[clip.name][CAPTION_COLUMNS[1]] for clip in split.clips]


def plugin_scores(job: ScoreJob, probed: dict[str, str]) -> PluginScores:
    """`probed` remembers each metric's version, for jobs that are scored at one time."""
    splits = [source.split for source in job.decoding.splits]
    found = PluginScores({split.name: {} for split in splits})
    for own in plugins_of(job.decoding.training.experiment, "metric"):
        found.versions[own.column] = _version(job, own, probed)
        for split in splits:
            captions = read_captions(job, split)
            try:
                found.scores[split.name][own.column] = _score(job, own, captions, split)
            except (Exception, SystemExit) as error:
                cause = str(error) if isinstance(error, InputError) else cause_of(error)
                found.unavailable[own.column] = f"it failed on the {split.name} captions ({cause})"
                found.tracebacks.append(traceback.format_exc())
    return found


def refresh_plugin_scores(job: ScoreJob, probed: dict[str, str]) -> list[str]:
    """Compute a scored run's plug-in metrics again, and return those whose scores have changed.

    A metric may read what is in no key, so only running it shows whether its scores still hold.
    """
    if not plugins_of(job.decoding.training.experiment, "metric") or not job.step.record():
        return []
    started, found = time.time(), plugin_scores(job, probed)
    stored = read_json(job.step.folder / SCORES)
    # A metric that cannot run at all today, as without its file, leaves its stored scores alone.
    columns = [
        column
        for column, version in found.versions.items()
        if not (version.endswith(_BROKEN) and column in found.unavailable)
    ]
    summary = _updated(stored, found, columns)
    if summary == stored:
        return []
    with job.step.claim() as claim:
        record = job.step.require()
        for split, scores in found.scores.items():
            rows = list(read_by_clip(job.step.folder / per_clip_file(split)).values())
            table: dict[str, Sequence[object]] = {
                name: [row[name] for row in rows] for name in rows[0] if name not in columns
            }
            table |= {name: score.per_clip for name, score in scores.items() if name in columns}
            clips = zip(*table.values(), strict=True)
            write_csv(claim.draft / per_clip_file(split), list(table), clips)
        write_json(claim.draft / SCORES, summary)
        upstream, sources = [job.decoding.step.require()], record.sources["score"]
        claim.publish(list(record.outputs), upstream, started, sources, details=record.details)
    for trace in found.tracebacks:
        job.step.note(trace)
    return [
        column
        for column in columns
        if any(
            own.get(column) != summary["scores"][s].get(column)
            for s, own in stored["scores"].items()
        )
    ]


def _updated(stored: Mapping[str, Any], found: PluginScores, columns: list[str]) -> dict[str, Any]:
    def merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in old.items() if name not in columns}
        return kept | {name: value for name, value in new.items() if name in columns}

    return {
        **stored,
        "scores": {
            split: merged(old, {name: new.corpus for name, new in found.scores[split].items()})
            for split, old in stored["scores"].items()
        },
        "unavailable": merged(stored["unavailable"], found.unavailable),
        "metric_versions": merged(stored.get("metric_versions", {}), found.versions),
    }


def _version(job: ScoreJob, own: Plugin, probed: dict[str, str]) -> str:
    """It covers the metric's source and inputs, and its scores of a fixed set of captions."""
    test = job.decoding.test.split
    options = options_of(job.decoding.training.experiment, own)
    terms = digest([options, test.caption_digest])[:8]
    keyed = {k: v for k, v in job.step.inputs.items() if k.startswith(f"{own.name}.(")}
    if (name := digest([terms, keyed])) not in probed:
        # Every other clip gets its own first reference, and the rest that of the clip before.
        captions = [test.clips[n - n % 2].captions[0] for n in range(len(test.clips))]
        try:
            probed[name] = digest([keyed, _score(job, own, captions, test)])[:8]
        except (Exception, SystemExit):
            probed[name] = f"{digest(keyed)[:8]}-{_BROKEN}"
    return f"{terms}:{probed[name]}"


def _score(job: ScoreJob, own: Plugin, captions: Sequence[str], split: Split) -> Score:
    options = options_of(job.decoding.training.experiment, own)
    check_inputs(own, options, job.step.inputs)
    return score_with(own.cls(**options), captions, split.captions)
