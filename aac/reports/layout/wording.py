"""Numbers and names as every table writes them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np

from aac.common.errors import and_list, count
from aac.config.presets import PUBLISHED_NAMES
from aac.reports.analysis import Analysis
from aac.reports.layout.audience import Prose
from aac.reports.layout.table import Cell
from aac.reports.names import labels_of
from aac.reports.rows import HEADINGS, SPLITS, heading
from aac.reports.stats.t_tests import ALPHA, TESTS

SYMBOLS = {"m": "M", "lambda": "λ"}
_AXIS = re.compile(rf"(?<![\w.])({'|'.join(SYMBOLS)})(?==)")
_COUNT = "vocabulary_size"
_BASELINE = PUBLISHED_NAMES["baseline"]


def scale(analysis: Analysis, metric: str) -> int:
    """A count is not multiplied, nor is a plug-in's score, whose scale is its own."""
    return 100 if analysis.options.x100 and metric in HEADINGS and metric != _COUNT else 1


def number(
    analysis: Analysis, metric: str, value: float, sign: str = "", finer: bool = False
) -> str:
    """A table of averages over many runs is `finer`: by default all of it gets one more digit."""
    digits, x100 = analysis.options.digits, analysis.options.x100
    digits = (1 if x100 else 3) + finer if digits is None else digits
    # A signed number keeps its sign at zero: it says on which side an interval ends.
    return f"{value * scale(analysis, metric):{sign or 'z'}.{digits}f}"


def mean_std(analysis: Analysis, metric: str, mean: float, std: float, finer: bool = False) -> str:
    shown = [mean] if math.isnan(std) or "std" in analysis.options.hide else [mean, std]
    return " ± ".join(number(analysis, metric, value, finer=finer) for value in shown)


def coverage(analysis: Analysis) -> str:
    """That of the intervals around the lead metric's differences, in percent."""
    if not analysis.sweep.staging:
        return "95%"
    alpha = Decimal(repr(analysis.power(analysis.lead).alpha))
    return f"{(100 - 100 * alpha).normalize():f}%"


def score_cell(analysis: Analysis, metric: str, index: int, starred: bool, of: int) -> Cell:
    """A configuration's score. It names its own n where that is less than `of`."""
    n, mean, std = (column[index] for column in analysis.summaries[metric])
    if n == 0:
        return Cell("n/a" if finished(analysis, index) else "–")
    text = mean_std(analysis, metric, mean, std) + (f" (n={n})" if n < of else "")
    return Cell(text, "*" if starred else "", float(mean))


def finished(analysis: Analysis, index: int) -> int:
    return sum(run.state == "done" for run in analysis.runs[index])


def seeds_cell(analysis: Analysis, index: int, n: int) -> Cell:
    planned = len(analysis.runs[index])
    return Cell(str(n) if n == planned else f"{n}/{planned}", value=n)


def p_text(p: float) -> str:
    if math.isnan(p):
        return "n/t"
    # Rounding must not carry a value across the threshold that its star is judged by.
    digits = next((d for d in range(3, 17) if round(p, d) != ALPHA), 3)
    return "<0.001" if p < 0.001 else f"{p:.{digits}f}"


def name_cells(
    analysis: Analysis, indices: Iterable[int], letters: Mapping[str, str] = {}
) -> list[Cell]:
    """A label that has one of `letters` is written as that."""
    indices, cells = list(indices), []
    for index, labels in zip(indices, own_labels(analysis, indices), strict=True):
        name = analysis.names[index]
        marked = index == analysis.baseline and analysis.names[1:] and name != _BASELINE
        marks = ["baseline"] if marked else []
        marks += ["cancelled"] if index in analysis.cancelled else []
        marks += [letters.get(label, label) for label in labels]
        bracket = f" ({', '.join(marks)})" if marks else ""
        text = name + bracket + (" †" if index == analysis.chosen else "")
        cells.append(name_cell(analysis, index, text)._replace(value=index))
    return cells


def name_cell(analysis: Analysis, index: int, text: str) -> Cell:
    """`text` has the configuration's name in it."""
    labels = labels_of(analysis.sweep, analysis.runs[index][0].config)
    return Cell(text, is_name=True, labels=labels)


def the_baseline(analysis: Analysis) -> str:
    name = analysis.names[analysis.baseline]
    return "the baseline" if name.casefold() == "baseline" else f"the baseline ({name})"


def titled(analysis: Analysis, title: str, metrics: Sequence[str] = ()) -> Prose:
    """With the test set and the scale. In a paper, where it stands alone, with the labels too."""
    start = f"{analysis.sweep.test_set}: " if analysis.sweep.is_block else ""
    return title_of_blocks([analysis], start + title, metrics)


def title_of_blocks(analyses: Sequence[Analysis], title: str, metrics: Sequence[str] = ()) -> Prose:
    analysis, split = analyses[0], split_name(analyses[0]).lower()
    unusual = [f"{split} scores"] if split != "test" and split not in title.lower() else []
    scaled = [metric for metric in metrics if scale(analysis, metric) > 1]
    if scaled:
        which = "" if len(scaled) == len(metrics) else f"{and_list([HEADINGS[m] for m in scaled])} "
        title += f", {which}×100"
    if lower := [heading(metric) for metric in metrics if analysis.sweep.sense(metric) < 0]:
        title += f"; lower {and_list(lower)} is better"
    brackets = unusual, labels_of_blocks(analyses) + unusual
    return Prose(*(title + (f" ({', '.join(own)})" if own else "") for own in brackets))


def labels_of_blocks(analyses: Sequence[Analysis]) -> list[str]:
    """Each label that any row has, and where it holds unless that is everywhere."""
    shared, seen = (list(map(find, analyses)) for find in (shared_labels, all_labels))
    labels = []
    for label in distinct(label for own in seen for label in own):
        whole = [a.sweep.test_set for a, own in zip(analyses, shared, strict=True) if label in own]
        if len(whole) == len(analyses):
            labels.append(label)
            continue
        # A label that a whole block has is in none of its rows' names.
        where = [f"in all rows of {and_list(whole)}"] if whole else []
        if sum(label in own for own in seen) > len(whole):
            where.append("in some others" if whole else "in some rows")
        labels.append(f"{label} {' and '.join(where)}")
    return labels


def split_name(analysis: Analysis) -> str:
    """`Test`, or what else the reported scores are."""
    return SPLITS[analysis.sweep.split]


def requirements(analysis: Analysis) -> str:
    """What a pair must have to be tested."""
    if analysis.options.test == "paired":
        return (
            "a paired test needs every planned seed, two seeds that both sides have, and "
            "differences that vary"
        )
    return "a test needs every planned seed, at least two on each side, and variance on one"


def test_name(analysis: Analysis) -> str:
    return f"two-sided {TESTS[analysis.options.test]}"


def correction(analysis: Analysis, over: str) -> str:
    holm = analysis.options.correction == "holm"
    looks = count(len(analysis.sweep.earlier_looks), "earlier look")
    if analysis.sweep.staging:
        allowed = [over] * holm + ["the stages"] + [looks] * bool(analysis.sweep.earlier_looks)
        return f"adjusted for {and_list(allowed)}"
    if not analysis.sweep.earlier_looks:
        return f"Holm-adjusted over {over}" if holm else "not adjusted"
    return f"Holm-adjusted over {over}, and for {looks}" if holm else f"adjusted only for {looks}"


def level_text(level: float) -> str:
    return np.format_float_positional(level, 3, fractional=False)


def seed_sets(looks: Sequence[Sequence[int]]) -> str:
    """`3 seeds and 5 seeds`. Seeds other than the first few are spelled out."""
    return and_list(
        [
            count(len(seeds), "seed")
            if list(seeds) == list(range(len(seeds)))
            else f"seeds {' '.join(map(str, seeds))}"
            for seeds in looks
        ]
    )


def looks_note(analysis: Analysis) -> list[str]:
    if not (looks := analysis.sweep.earlier_looks):
        return []
    scaled = f": every adjusted p is multiplied by {ALPHA / analysis.level:.0f}"
    return [
        f"These configurations were reported before, at {seed_sets(looks)}. Each look is another "
        f"chance of a false star, so look {len(looks) + 1} is tested at "
        f"{level_text(analysis.level)} in place of {ALPHA:g}"
        f"{'' if analysis.sweep.staging else scaled}."
    ]


def constant_note(analysis: Analysis, metrics: Sequence[str]) -> list[str]:
    """A note on the configurations whose seeds all gave the same score."""
    found: dict[str, list[str]] = {}
    for metric in metrics:
        constant = analysis.constant(metric)
        varies = (analysis.summaries[metric].n > 1) & ~constant & ~analysis.incomplete(metric)
        for index in np.flatnonzero(constant) if varies.any() else ():
            found.setdefault(analysis.names[index], []).append(heading(metric))
    if not found:
        return []
    names = [f"{name} ({and_list(own)})" if metrics[1:] else name for name, own in found.items()]
    return [
        f"All seeds gave the same score in: {first_names(names, 3)}. Such a row counts as one "
        "observation, and is tested against the other row's spread."
    ]


def star_note(analysis: Analysis) -> str:
    over = correction(analysis, "each metric's comparisons with the baseline")
    return f"* differs from the baseline at p < {ALPHA:g} ({test_name(analysis)}, {over})."


def paired_note(analysis: Analysis) -> list[str]:
    has = ~np.isnan(analysis.scores[analysis.lead])
    begun = has[has.any(axis=1) & ~analysis.incomplete(analysis.lead)]
    if analysis.options.test != "paired" or analysis.sweep.staging or (begun == begun[:1]).all():
        return []
    return [
        "A paired test uses only the seeds that both sides have, so its difference is not that of "
        "the means shown, and may have the other sign."
    ]


def symbol(axis: str) -> str:
    return SYMBOLS.get(axis, axis)


def with_symbols(text: str) -> str:
    """`m=4,lambda=0.5` as a paper writes it: `M=4, λ=0.5`."""
    spaced = re.sub(r",(?=[A-Za-z_][\w.]*=)", ", ", text)
    return _AXIS.sub(lambda axis: SYMBOLS[axis[1]], spaced)


def first_names(names: Sequence[str], most: int) -> str:
    """With semicolons between them, since a configuration's name has commas of its own."""
    rest = f"; and {len(names) - most:,} more" if len(names) > most else ""
    return "; ".join(names[:most]) + rest


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def all_labels(analysis: Analysis) -> list[str]:
    return distinct(label for row in analysis.sweep.rows for label in row.labels)


def own_labels(analysis: Analysis, indices: Iterable[int]) -> list[list[str]]:
    """Each configuration's labels, except those that the whole sweep shares."""
    shared = shared_labels(analysis)
    return [
        distinct(label for run in analysis.runs[i] for label in run.labels if label not in shared)
        for i in indices
    ]


def shared_labels(analysis: Analysis) -> list[str]:
    rows = analysis.sweep.rows
    return [label for label in rows[0].labels if all(label in row.labels for row in rows)]
