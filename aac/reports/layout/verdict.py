"""What the sweep has shown and what it has not, in a few sentences."""

import numpy as np

from aac.config.errors import listed
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.wording import count
from aac.reports.rows import heading
from aac.reports.stats.t_tests import ALPHA


def verdict(analysis: Analysis) -> list[str]:
    rows = analysis.sweep.rows
    done = sum(row.state == "done" for row in rows)
    size = count(len(analysis.names), "configuration")
    size += f", {done:,} of {count(len(rows), 'run')} done."
    if not done or not len(analysis.others):
        return [size]
    metric, base = analysis.lead, analysis.names[analysis.baseline]
    family = analysis.against_baseline[metric]
    if not family.size:
        return [
            size,
            f"No difference in {heading(metric)} is shown: the gaps to the baseline, {base}, are "
            "not testable. A test needs two seeds on each side, the same clips, and some variance.",
        ]
    starred = family.p_adjusted < ALPHA
    found = [
        f"{word} in {listed([analysis.names[index] for index in indices], 3)}"
        for word, side in (("higher", family.difference > 0), ("lower", family.difference < 0))
        if len(indices := analysis.others[starred & side])
    ]
    against = f"{heading(metric)} against the baseline, {base}"
    lines = [size, f"{against}: significantly {'; '.join(found)}."] if found else [size]
    if (open_ := ~starred & ~np.isnan(family.p)).any():
        gap = float(np.median(analysis.power(metric).detectable[open_]))
        scaled = " (×100)" * (wording.scale(analysis, metric) > 1)
        which = count(int(open_.sum()), "other configuration" if found else "configuration")
        lines.append(
            f"{'No' if found else f'{against}: no'} difference is shown for {which}. That is no "
            "evidence of equality: these seeds could well miss a gap below about "
            f"{wording.number(analysis, metric, gap)}{scaled}."
        )
    if untested := len(analysis.others) - family.size:
        lines.append(f"Not testable against the baseline: {count(untested, 'configuration')}.")
    return lines
