"""What the sweep has shown and what it has not, in a few sentences."""

import numpy as np

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.search import summary
from aac.reports.layout.wording import count
from aac.reports.rows import direction, heading
from aac.reports.stats.t_tests import ALPHA

_NAMED = 3
_LOWER_IS_BETTER = {"higher": ", and so worse,", "lower": ", and so better,"}


def verdict(analysis: Analysis) -> list[str]:
    study = analysis.sweep.study
    return ([summary(study)] if study else []) + _of_the_tables(analysis)


def _of_the_tables(analysis: Analysis) -> list[str]:
    rows, done = analysis.sweep.rows, len(analysis.sweep.done)
    size = count(len(analysis.names), "configuration")
    size += f", {done:,} of {count(len(rows), 'run')} done."
    if not done or not len(analysis.others):
        return [size]
    metric, base = analysis.lead, analysis.names[analysis.baseline]
    family = analysis.against_baseline[metric]
    if not family.size:
        return [
            size,
            f"No difference in {heading(metric)} is shown: the gaps to the baseline ({base}) are "
            "not testable. A test needs every planned seed, at least two on each side, the same "
            "clips, and some variance.",
            *_incomplete(analysis),
        ]
    starred = family.p_adjusted < ALPHA
    against, lines = f"the baseline ({base})", [size]
    for word, side in (("higher", family.difference > 0), ("lower", family.difference < 0)):
        if names := [analysis.names[index] for index in analysis.others[starred & side]]:
            which = wording.first_names(names, _NAMED)
            meaning = _LOWER_IS_BETTER[word] if direction(metric) < 0 else ""
            lines.append(
                f"{heading(metric)} is significantly {word}{meaning} than {against} in: {which}."
            )
    if (open_ := ~starred & ~np.isnan(family.p)).any():
        gaps, scale = analysis.power(metric).detectable[open_], wording.scale(analysis, metric)
        least, most = (
            np.format_float_positional(gap * scale, 2, fractional=False, trim="-")
            for gap in (gaps.min(), gaps.max())
        )
        about = least if least == most else f"{least} in one and {most} in another"
        which = count(int(open_.sum()), "other " * bool(starred.any()) + "configuration")
        lines.append(
            f"No difference in {heading(metric)} from {against} is shown for {which}. That is no "
            "evidence of equality: these seeds could well miss a gap below about "
            f"{about}{' (×100)' * (scale > 1)}."
        )
    lines += wording.looks_note(analysis) + wording.constant_note(analysis, [metric])
    lines += wording.paired_note(analysis) + _incomplete(analysis)
    if untested := len(analysis.others) - family.size - int(analysis.incomplete(metric).sum()):
        lines.append(f"Not testable against the baseline: {count(untested, 'configuration')}.")
    return lines


def _incomplete(analysis: Analysis) -> list[str]:
    counts = analysis.summaries[analysis.lead].n
    names = [
        f"{analysis.names[index]} ({wording.seeds_cell(analysis, index, int(counts[index]))})"
        for index in np.flatnonzero(analysis.incomplete(analysis.lead)).tolist()
    ]
    which = wording.first_names(names, _NAMED)
    return [f"Not tested, because seeds failed or have no score yet: {which}."] if names else []
