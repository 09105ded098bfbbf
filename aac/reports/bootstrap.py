"""Intervals from resampling both the test clips and the seeds, with corpus scores recomputed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from aac.common.errors import InputError
from aac.common.files import read_by_clip
from aac.data.vocabulary import spelled_out
from aac.metrics.bleu import Bleu, from_tallies
from aac.metrics.fluency import PENALTY
from aac.metrics.names import DIVERSITY
from aac.metrics.ngrams import ReferenceNgrams
from aac.metrics.signature import tokenizer_name
from aac.metrics.tokenizer import tokenize
from aac.reports.analysis import Analysis
from aac.reports.rows import Files, RunRow
from aac.reports.sources.clips import read_clips
from aac.reports.stats.t_tests import ALPHA, Floats, is_constant
from aac.store.layout import CAPTION_COLUMNS

_RESAMPLES_AT_ONCE, _RUNS_AT_ONCE = 100, 64
_EXCLUDED = {"meteor": "its corpus score is not a mean over clips, and its counts are not stored"}
_EXCLUDED |= dict.fromkeys(DIVERSITY, "drawing a clip twice lowers any measure of diversity")
_NOT_A_MEAN = "the stored captions and per-clip scores do not give back its corpus score"


@dataclass(frozen=True)
class Bootstrap:
    resamples: int
    seed: int
    clips: int
    #: By metric, (2, comparisons) in the order of `against_baseline`. NaN where there is none.
    intervals: dict[str, Floats]
    #: For each metric without intervals, the reason.
    unavailable: dict[str, str]


def bootstrap(analysis: Analysis, resamples: int, seed: int = 0) -> Bootstrap:
    """Every run and metric sees the same resamples of the clips."""
    configs = [[r for r in runs if r.state == "done"] for runs in analysis.runs]
    references = _references(analysis, configs[analysis.baseline])
    alike = analysis.comparable(analysis.lead)[analysis.baseline]
    runs = [run for index, each in enumerate(configs) if alike[index] for run in each]
    draws = np.random.default_rng(seed).multinomial(
        len(references), np.full(len(references), 1 / len(references)), resamples
    )
    # The first column is the test split itself, which must reproduce each stored score.
    weights = np.vstack([np.ones(len(references)), draws]).T  # (clips, 1 + resamples)
    if not runs:
        raise InputError(
            "--bootstrap needs the baseline's seeds to be scored on the same clips, and their "
            "signatures differ. Run the sweep's command again, with --force score."
        )
    wanted = [metric for metric in analysis.metrics if metric not in _EXCLUDED]
    scores = dict(_recomputed(runs, references, weights, wanted))

    intervals, unavailable = {}, {m: _EXCLUDED[m] for m in analysis.metrics if m in _EXCLUDED}
    for metric in wanted:
        by_config: dict[str, dict[int, Floats]] = {name: {} for name in analysis.configs}
        stored = analysis.sweep.reported_scores.reindex(columns=wanted)[metric].dropna().to_dict()
        for config, run_seed in (run for run in scores if run in stored):
            found, score = scores[config, run_seed].get(metric), stored[config, run_seed]
            if found is None or not np.isclose(found[0], score, rtol=1e-6, atol=1e-9):
                unavailable[metric] = _NOT_A_MEAN
                break
            by_config[config][run_seed] = found[1:]
        else:
            intervals[metric] = _intervals(analysis, metric, list(by_config.values()), seed)
    return Bootstrap(resamples, seed, len(references), intervals, unavailable)


def difference_interval(
    a: dict[int, Floats], b: dict[int, Floats], paired: bool, seed: int
) -> Floats:
    """`a` and `b` hold each seed's score on every resample. Each needs two seeds."""
    sides = [[a[s] - b[s] for s in a if s in b]] if paired else [[*a.values()], [*b.values()]]
    if min(map(len, sides)) < 2:
        return np.full(2, np.nan)
    rng, means = np.random.default_rng([seed, 1]), []
    for side in map(np.array, sides):  # (seeds, resamples)
        means.append(np.take_along_axis(side, rng.integers(len(side), size=side.shape), 0).mean(0))
    return np.quantile(means[0] if paired else means[0] - means[1], [ALPHA / 2, 1 - ALPHA / 2])


def _intervals(
    analysis: Analysis, metric: str, scores: Sequence[dict[int, Floats]], seed: int
) -> Floats:
    # Seeds that were lost, or that all gave one score, show less noise than there is.
    usable = ~analysis.incomplete(metric) & ~is_constant(analysis.scores[metric])
    alike = analysis.comparable(metric)[analysis.baseline] & usable & usable[analysis.baseline]
    paired = analysis.options.test == "paired"
    found = []
    for a in analysis.others.tolist():
        sides = [scores[a] if alike[a] else {}, scores[analysis.baseline]]
        if analysis.sweep.staging:  # the seeds that the pair is tested on
            sides = [{s: own[s] for s in sorted(own)[: min(map(len, sides))]} for own in sides]
        found.append(difference_interval(sides[0], sides[1], paired, seed))
    return np.array(found).reshape(-1, 2).T


def _references(analysis: Analysis, baseline: Sequence[RunRow]) -> dict[str, list[str]]:
    name = analysis.sweep.title
    if not baseline:
        raise InputError(
            f"--bootstrap compares with the baseline, and that of {name} has no finished run. "
            "Finish the sweep, or name another with --baseline."
        )
    if not (clips := read_clips(_files(baseline[0]).clips)):
        raise InputError(
            f"--bootstrap needs the test references of {name}, which are not under runs/clips. "
            "Run the sweep's command again: that stores them and trains nothing."
        )
    return clips.references


def _files(run: RunRow) -> Files:
    if run.files is None:
        raise InputError(
            "--bootstrap needs each clip's caption, and only the run folders have those. "
            "Use --root, and neither --from-csv nor --tracking-uri."
        )
    return run.files


def _recomputed(
    runs: Sequence[RunRow], references: dict[str, list[str]], weights: Floats, wanted: Sequence[str]
) -> Iterator[tuple[tuple[str, int], dict[str, Floats]]]:
    """For each run, its scores on every column of `weights`."""
    from aac.reports.stats.resampled import CiderCounts, CiderRun  # scipy.sparse is slow to load

    texts = iter(_tokens(runs[0], [text for clip in references.values() for text in clip]))
    ngrams = ReferenceNgrams([list(islice(texts, len(clip))) for clip in references.values()])
    bleu, cider = Bleu(ngrams), CiderCounts(ngrams)
    parts = np.array_split(weights, -(-weights.shape[1] // _RESAMPLES_AT_ONCE), axis=1)

    def ciders(prepared: Sequence[CiderRun]) -> Floats:
        return np.hstack([cider(prepared, np.ascontiguousarray(part)) for part in parts])

    for start in range(0, len(runs), _RUNS_AT_ONCE):
        some = runs[start : start + _RUNS_AT_ONCE]
        captions = [_captions(run, list(references)) for run in some]
        prepared = list(map(cider.of, captions))
        per_clip = [_per_clip(run, list(references)) for run in some]
        for run, own, counts, clips, cider_d in zip(
            some, captions, prepared, per_clip, ciders(prepared), strict=True
        ):
            scores = {metric: each @ weights / len(weights) for metric, each in clips.items()}
            scores["cider_d"] = cider_d
            if "spider_fl" in wanted and "spider_fl" in clips:
                factors = 1 - PENALTY * clips["fer"]
                spice = (factors * clips["spice"]) @ weights / len(weights)
                scores["spider_fl"] = (ciders([cider.scaled(counts, factors)])[0] + spice) / 2
            bleus = from_tallies(bleu.tallies(own) @ weights)
            scores |= {f"bleu_{order}": each for order, each in enumerate(bleus, start=1)}
            if "spice" in scores:
                scores["spider"] = (cider_d + scores["spice"]) / 2
            yield (run.config, run.seed), {m: scores[m] for m in wanted if m in scores}


def _captions(run: RunRow, names: Sequence[str]) -> list[str]:
    rows = read_by_clip(_files(run).captions)
    return _tokens(run, [rows[name][CAPTION_COLUMNS[1]] for name in names])


def _tokens(run: RunRow, texts: Sequence[str]) -> list[str]:
    """Tokenize as the run was scored. Comparable runs all used the same tokenizer."""
    if f"tokenizer:{tokenizer_name(True, characters=True)}" in run.signature.split("|"):
        return list(map(spelled_out, texts))
    return tokenize(texts).texts


def _per_clip(run: RunRow, names: Sequence[str]) -> dict[str, Floats]:
    rows = read_by_clip(_files(run).per_clip)
    return {
        metric: np.array([float(rows[name][metric] or "nan") for name in names])
        for metric in rows[names[0]].keys() - {CAPTION_COLUMNS[0]}
    }
