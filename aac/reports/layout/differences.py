"""Each configuration's difference from the baseline in the lead metric, with its interval."""

import math
from typing import NamedTuple

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.audience import Prose
from aac.reports.layout.scores import abridged_note
from aac.reports.rows import heading
from aac.reports.stats.t_tests import ALPHA

#: The forest plot of a larger grid has only the rows that the tables show.
_MOST_ROWS = 100


class Difference(NamedTuple):
    name: str
    #: On the report's scale. The interval's ends are NaN where the pair cannot be tested.
    gap: float
    low: float
    high: float
    starred: bool
    #: The three numbers, as they are printed.
    text: str


class Forest(NamedTuple):
    title: Prose
    rows: list[Difference]
    #: The least and the greatest value on the axis, which includes zero.
    limits: tuple[float, float]
    notes: list[str]


def forest(analysis: Analysis) -> Forest | None:
    metric = analysis.lead
    family, power = analysis.against_baseline[metric], analysis.power(metric)
    alike, factor = analysis.comparable(metric)[analysis.baseline], wording.scale(analysis, metric)
    whole = len(analysis.names) <= _MOST_ROWS and not analysis.sweep.shown
    shown = range(len(analysis.names)) if whole else analysis.featured
    rows = []
    for name in wording.name_cells(analysis, (i for i in shown if i != analysis.baseline)):
        place = analysis.place(index := int(name.value))
        gap, low, high = (float(own[place]) for own in (family.difference, power.low, power.high))
        if math.isnan(gap) or not alike[index]:
            continue
        texts = [wording.number(analysis, metric, value, "+") for value in (gap, low, high)]
        text = f"{texts[0]} {'(not tested)' if math.isnan(low) else f'[{texts[1]}, {texts[2]}]'}"
        starred = bool(family.p_adjusted[place] < ALPHA)
        rows.append(Difference(name.text, gap * factor, low * factor, high * factor, starred, text))
    if not rows:
        return None
    ends = [0, *(v for row in rows for v in (row.gap, row.low, row.high) if math.isfinite(v))]
    margin = (max(ends) - min(ends)) / 20 or 1
    adjusted = (
        "which allows for the stages and the comparisons"
        if analysis.sweep.staging
        else "which is not adjusted for the number of comparisons"
    )
    notes = [
        f"A line is the {wording.coverage(analysis)} interval of a difference, {adjusted}. A "
        "filled point is significant, and a hollow one is not.",
        *([] if whole else abridged_note(analysis, "baseline.csv has them all.")),
    ]
    split = wording.split_name(analysis).lower()
    title = f"Difference in {split} {heading(metric)} from {wording.the_baseline(analysis)}"
    limits = min(ends) - margin, max(ends) + margin
    return Forest(wording.titled(analysis, title, [metric]), rows, limits, notes)
