"""A configuration against the baseline, clip by clip. Only the run folders have what it needs."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from aac.common.errors import InputError
from aac.common.files import read_by_clip
from aac.reports.analysis import Analysis
from aac.reports.rows import RunRow
from aac.reports.sources.clips import read_clips
from aac.store.layout import CAPTION_COLUMNS

_EXTREMES = 5


class SeedCaption(NamedTuple):
    seed: int
    caption: str
    score: float


class ComparedClip(NamedTuple):
    name: str
    references: list[str]
    ours: list[SeedCaption]
    baseline: list[SeedCaption]

    @property
    def scores(self) -> tuple[float, float]:
        """The means over seeds: the configuration's, and the baseline's."""
        return fmean(s.score for s in self.ours), fmean(s.score for s in self.baseline)

    @property
    def difference(self) -> float:
        ours, baseline = self.scores
        return 0.0 if math.isclose(ours, baseline) else ours - baseline


class ClipComparison(NamedTuple):
    analysis: Analysis
    #: The configuration's index.
    row: int
    metric: str
    #: Where the test split's references and audio are kept.
    folder: Path
    #: From the largest win to the largest loss.
    clips: list[ComparedClip]

    @property
    def wins(self) -> list[ComparedClip]:
        return [clip for clip in self.clips if self._gain(clip) > 0]

    @property
    def losses(self) -> list[ComparedClip]:
        """The largest first."""
        return [clip for clip in reversed(self.clips) if self._gain(clip) < 0]

    @property
    def extremes(self) -> tuple[list[ComparedClip], list[ComparedClip]]:
        return self.wins[:_EXTREMES], self.losses[:_EXTREMES]

    def _gain(self, clip: ComparedClip) -> float:
        return clip.difference * self.analysis.sweep.sense(self.metric)


def clip_comparisons(analysis: Analysis) -> list[ClipComparison]:
    """Those that the user has asked for, or else that of the row in the report's answer."""
    if not (asked := analysis.sweep.compared):
        done = (i for i in analysis.others.tolist() if _finished(analysis.runs[i]))
        index = next(done, None) if analysis.contender is None else analysis.contender
        found = None if index is None else _compare(analysis, index)
        return [found] if isinstance(found, ClipComparison) else []
    comparisons = []
    for config in asked:
        if isinstance(found := _compare(analysis, list(analysis.configs).index(config)), str):
            raise InputError(f"--compare {config}: {found}")
        comparisons.append(found)
    return comparisons


def _finished(runs: Sequence[RunRow]) -> list[RunRow]:
    return [run for run in runs if run.state == "done"]


def _compare(analysis: Analysis, index: int) -> ClipComparison | str:
    """The comparison, or why there is none."""
    sides = [_finished(analysis.runs[each]) for each in (index, analysis.baseline)]
    if not all(sides):
        return "it and the baseline each need a finished run. Run the sweep's command again."
    if not (files := sides[0][0].files):
        return "only the run folders have each clip's captions. Report from them, with --root."
    if not analysis.same_clips(analysis.lead)[index, analysis.baseline]:
        return "it was scored on other clips than the baseline. Name another row."
    if not (kept := read_clips(files.clips)):
        return "the test references are not under runs/clips. Run the sweep's command again."
    ours, theirs = ([_Stored.of(run) for run in runs] for runs in sides)
    # A measure of diversity has no score per clip, and a plug-in's may not say which is better.
    candidates = (m for m in (analysis.lead, "cider_d") if analysis.sweep.sense(m))
    metric = next((m for m in candidates if all(run.has(m) for run in ours + theirs)), None)
    if metric is None:
        return "its runs have no scores per clip. Run the sweep's command with --force score."
    clips = [
        ComparedClip(name, references, *([r.on(name, metric) for r in s] for s in (ours, theirs)))
        for name, references in kept.references.items()
    ]
    clips.sort(key=lambda clip: -clip.difference * analysis.sweep.sense(metric))
    return ClipComparison(analysis, index, metric, files.clips, clips)


class _Stored(NamedTuple):
    """One run's rows, by clip."""

    seed: int
    captions: dict[str, dict[str, str]]
    scores: dict[str, dict[str, str]]

    @classmethod
    def of(cls, run: RunRow) -> "_Stored":
        assert run.files
        return cls(run.seed, read_by_clip(run.files.captions), read_by_clip(run.files.per_clip))

    def has(self, metric: str) -> bool:
        return all(row.get(metric) for row in self.scores.values())

    def on(self, clip: str, metric: str) -> SeedCaption:
        caption = self.captions[clip][CAPTION_COLUMNS[1]]
        return SeedCaption(self.seed, caption, float(self.scores[clip][metric]))


def clip_rows(comparison: ClipComparison) -> Iterator[dict[str, object]]:
    """The rows of `clips.csv`."""
    sweep, configs = comparison.analysis.sweep, list(comparison.analysis.configs)
    for clip in comparison.clips:
        yield {
            "config": configs[comparison.row],
            "baseline": sweep.baseline,
            "file_name": clip.name,
            "metric": comparison.metric,
            "difference": clip.difference,
            **dict(zip(("score", "baseline_score"), clip.scores, strict=True)),
            **{f"caption_seed_{each.seed}": each.caption for each in clip.ours},
            **{f"baseline_caption_seed_{each.seed}": each.caption for each in clip.baseline},
            **{f"reference_{number}": text for number, text in enumerate(clip.references, 1)},
            "test_set": sweep.test_set,
        }
