"""The lead metric by each axis alone."""

import math

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.caveats import reminder
from aac.reports.layout.grid import MOST_LEVELS, grid_axes, grid_points, margin_of, shortfall, ties
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import and_list, symbol
from aac.reports.rows import heading
from aac.reports.stats.margins import Margin


def effects_table(analysis: Analysis) -> Table | None:
    """With one axis, the main table says the same."""
    axes, metric = grid_axes(analysis), analysis.lead
    if len(axes) < 2:
        return None
    rows: list[list[Cell]] = []
    rules, left_out, partial = set(), [], []
    for axis in axes:
        found = margin_of(analysis, axis)
        if found and len(found.cells) > 1 and len(found.levels[0]) <= MOST_LEVELS:
            rules.add(len(rows))
            rows += _effect(analysis, found)
            partial += [f"{symbol(axis)}: {note}" for note in [shortfall(found)] if note]
        else:
            left_out.append(symbol(axis))
    if not rows:
        return None
    spread = any("±" in cell.text for row in rows for cell in row)
    notes = [
        "An axis's values are averaged over the same settings of the other axes: those that all of "
        "them have finished." + " ± is that average's standard deviation over n seeds." * spread,
        "Differences are from the row marked ·, which has the baseline's value of the axis if "
        "there is one. They are not tested.",
        *partial,
    ]
    if left_out:
        notes.append(
            f"Not shown: {and_list(left_out)}. An axis needs 2 to {MOST_LEVELS} values with a "
            "finished setting in common."
        )
    return Table(
        key="main-effects",
        title=wording.titled(analysis, f"Main effect of each axis on {heading(metric)}", [metric]),
        header=["axis", "value", "settings", "n", heading(metric), "difference"],
        rows=rows,
        rules=frozenset(rules - {0}),
        stubs=2,
        notes=notes + ties(analysis) + reminder(analysis),
    )


def _effect(analysis: Analysis, found: Margin) -> list[list[Cell]]:
    (axis,), metric, rows = found.axes, analysis.lead, []
    finer = found.settings > 1
    usual = (grid_points(analysis)[analysis.baseline].get(axis, ""),)
    origin = found.cells.get(usual) or next(iter(found.cells.values()))
    for place, level in enumerate(found.levels[0]):
        cells = [Cell("–")] * 4
        if (average := found.cells.get((level,))) and not math.isnan(average.mean):
            gap = average.mean - origin.mean
            shown = average is not origin and not math.isnan(gap)
            cells = [
                Cell(f"{found.settings:,}"),
                Cell(str(average.n)),
                Cell(wording.mean_std(analysis, metric, average.mean, average.std, finer)),
                Cell(wording.number(analysis, metric, gap, "+", finer) if shown else "·"),
            ]
        rows.append([Cell("" if place else symbol(axis)), Cell(level), *cells])
    return rows
