"""A paragraph on the methods, made from the runs, to be pasted into a paper."""

from collections.abc import Sequence

from aac import __version__
from aac.common.errors import and_list, count
from aac.metrics.signature import fields_of
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.audience import for_paper
from aac.reports.layout.blocks import merged_notes
from aac.reports.layout.caveats import footnotes
from aac.reports.layout.stages import stages_note
from aac.reports.layout.wording import distinct
from aac.reports.rows import RunRow, heading
from aac.reports.stats.t_tests import ALPHA
from aac.store.results import TORCH

_PROGRAMS = {"meteor": "METEOR 1.5", "spice": "SPICE 1.0 with Stanford CoreNLP 3.6.0"}
_TOKENS = {"characters": "character by character"}
_MOST_SEEDS_NAMED = 10


def methods(analyses: Sequence[Analysis]) -> str:
    """It says only what the runs record, so other code's results get no scorer and no versions."""
    if not (done := [run for analysis in analyses for run in analysis.sweep.done]):
        return ""
    by_block = {each.sweep.test_set: _of_block(each) for each in analyses}
    sentences = [*_of_all_blocks(analyses), *merged_notes(by_block)]
    sentences += _scorer(analyses, done) + _training(done)
    if labels := wording.labels_of_blocks(analyses):
        sentences.append(f"These conditions apply: {'; '.join(labels)}.")
    return " ".join([*sentences, f"The statistics were computed with aac-sweep {__version__}."])


def _of_all_blocks(analyses: Sequence[Analysis]) -> list[str]:
    planned = {tuple(sorted(r.seed for r in runs)) for each in analyses for runs in each.runs}
    least, most = min(map(len, planned)), max(map(len, planned))
    seeds = f"{f'{least} to ' if least < most else ''}{count(most, 'random seed')}"
    if len(planned) == 1 and most <= _MOST_SEEDS_NAMED:
        seeds += f" ({', '.join(map(str, *planned))})"
    finished = all(len(each.sweep.done) == len(each.sweep.rows) for each in analyses)
    statistic = "the mean and the sample standard deviation over seeds" if most > 1 else "its score"
    return [
        f"Each configuration was {'trained' if finished else 'planned'} with {seeds}.",
        f"We report {statistic} on {and_list(list(map(_clips, analyses)))}.",
    ]


def _clips(analysis: Analysis) -> str:
    sweep, split = analysis.sweep, wording.split_name(analysis).lower()
    sizes = distinct(fields_of(run.signature).get("clips", "") for run in sweep.done)
    size = f"{int(sizes[0]):,} " if len(sizes) == 1 and sizes[0].isdecimal() else ""
    return f"the {size}{split} clips" + (f" of {sweep.test_set}" if sweep.test_set else "")


def _of_block(analysis: Analysis) -> list[str]:
    sweep, sentences = analysis.sweep, []
    if sweep.searched:
        sentences.append(
            "A search on validation scores selected configurations, which were then trained again "
            "on these seeds."
        )
    if analysis.chosen is not None:
        sentences.append(
            f"The best {'of the reported configurations' if sweep.hidden else 'configuration'} was "
            f"chosen by its mean validation {heading(analysis.lead)}."
        )
    if (family := analysis.against_baseline[analysis.lead]).size:
        over = wording.correction(analysis, f"each metric's {count(family.covered, 'comparison')}")
        sentences.append(
            f"Configurations were compared with {wording.the_baseline(analysis)} by a "
            f"{wording.test_name(analysis)}, with one observation for each seed. "
            f"The p-values were {over}, and we call "
            f"p < {ALPHA:g} significant."
        )
        sentences += stages_note(analysis) + wording.looks_note(analysis)
    return sentences + list(filter(None, map(for_paper, footnotes(analysis))))


def _scorer(analyses: Sequence[Analysis], done: Sequence[RunRow]) -> list[str]:
    signed = [fields_of(signature) for signature in distinct(run.signature for run in done)]
    if any(fields.get("scorer") != "aac-sweep" for fields in signed):
        return []
    versions = and_list(distinct(fields.get("version", "unknown") for fields in signed))
    tokens = (_TOKENS.get(f.get("tokenizer", ""), "after PTB tokenization") for f in signed)
    metrics = {metric for each in analyses for metric in each.metrics}
    metrics |= {"spice"} if metrics & {"spider", "spider_fl"} else set()
    programs = [program for metric, program in _PROGRAMS.items() if metric in metrics]
    return [
        f"Captions were scored {' or '.join(distinct(tokens))} by version {versions} of "
        "aac-sweep's scorer, which follows pycocoevalcap 1.2"
        + (f" and runs {and_list(programs)}." if programs else ".")
    ]


def _training(done: Sequence[RunRow]) -> list[str]:
    facts = {
        "with PyTorch": [run.code.get(TORCH, "") for run in done],
        "on": ["the CPU" if run.device == "cpu" else run.device for run in done],
        "in": [run.precision for run in done],
    }
    known = [f"{word} {and_list(distinct(seen))}" for word, seen in facts.items() if all(seen)]
    return [f"The models were trained {' '.join(known)}."] if known else []
