"""The lead metric by two axes, as papers print it."""

import math
from collections.abc import Sequence
from itertools import combinations

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.caveats import reminder
from aac.reports.layout.grid import MOST_LEVELS, grid_axes, margin_of, shortfall, ties
from aac.reports.layout.table import Cell, Table, table_key
from aac.reports.layout.wording import and_list, count, symbol
from aac.reports.rows import direction, heading
from aac.reports.stats.margins import Average, Margin

_PAPERS_PAIRS = (("m", "lambda"), ("loss", "pooling"), ("encoder", "decoder"))
_MOST_COLUMNS = 12
# Colours cover at least this many standard deviations, so that noise is not painted as a pattern.
_LEAST_SPAN = 4


def pivot_tables(analysis: Analysis) -> list[Table]:
    axes = grid_axes(analysis)
    pairs = [pair for pair in _PAPERS_PAIRS if set(pair) <= set(axes)]
    rest = [axis for axis in axes if not any(axis in pair for pair in pairs)]
    if len(axes) <= 3:
        pairs += [pair for pair in combinations(axes, 2) if set(pair) not in map(set, pairs)]
    else:
        pairs += zip(rest[::2], rest[1::2], strict=False)
    tables: list[Table] = []
    for pair in pairs:
        found = margin_of(analysis, *pair)
        if found and len(found.levels[1]) > _MOST_COLUMNS:
            found = margin_of(analysis, *reversed(pair))
        if (
            found
            and 1 < len(found.levels[0]) <= MOST_LEVELS
            and 1 < len(found.levels[1]) <= _MOST_COLUMNS
        ):
            tables.append(_pivot(analysis, found))
    return tables


def _pivot(analysis: Analysis, found: Margin) -> Table:
    metric, (down, across) = analysis.lead, found.axes
    below = _below(analysis, found)
    under = [average for row in below.values() for average in row.values()]
    averages = [a for a in (*found.cells.values(), *under) if not math.isnan(a.mean)]
    # The deepest colour is the best score.
    low, high = _colour_range(averages)[:: direction(metric)]
    n = max(average.n for average in averages)
    starred = analysis.starred(metric)

    def cell(average: Average | None) -> Cell:
        if average is None or math.isnan(average.mean):
            return Cell("–")
        heat = (average.mean - low) / (high - low) if high != low else 0.5
        if not found.exact:
            text = wording.mean_std(analysis, metric, average.mean, average.std, found.settings > 1)
            return Cell(text, heat=heat)
        (index,) = average.members
        own = wording.score_cell(analysis, metric, index, index in starred, n)
        return own._replace(heat=heat, mark=own.mark + "†" * (index == analysis.chosen))

    rows = [
        [Cell(level), *(cell(found.cells.get((level, column))) for column in found.levels[1])]
        for level in found.levels[0]
    ]
    for label, row in below.items():
        columns = [""] if "" in row else found.levels[1]
        rows.append([Cell(label, is_name=True), *(cell(row.get(column)) for column in columns)])
    marks = "".join(each.mark for row in rows for each in row)
    notes = [f"Mean ± std over {n} seeds." if n > 1 else "One seed."]
    if not found.exact:
        notes.append(
            f"Every cell averages the same {count(found.settings, 'setting')} of "
            f"{and_list([symbol(axis) for axis in found.over])} within each seed."
        )
        notes += filter(None, [shortfall(found)])
    if found.exact and not any(label.endswith("(baseline)") for label in below):
        notes.append(f"The baseline is {analysis.names[analysis.baseline]}.")
    notes += [wording.star_note(analysis)] * ("*" in marks)
    notes += ["† was chosen on validation."] * ("†" in marks)
    ends = (wording.number(analysis, metric, end) for end in (low, high))
    title = f"{heading(metric)} by {symbol(down)} and {symbol(across)}"
    return Table(
        key=table_key("pivot", down, across),
        title=wording.titled(analysis, title, [metric]),
        header=[f"{symbol(down)} \\ {symbol(across)}", *found.levels[1]],
        rows=rows,
        rules=frozenset([len(found.levels[0])] if below else []),
        notes=notes + ties(analysis) + reminder(analysis),
        legend=f"Blue deepens from {' to '.join(ends)}, a range of at least {_LEAST_SPAN} standard "
        "deviations.",
    )


def _below(analysis: Analysis, found: Margin) -> dict[str, dict[str, Average]]:
    """What has no place in the grid of cells, such as λ = 0, stands under it once.

    A row has its averages by column, or under "" one for all columns.
    """
    below: dict[str, dict[str, Average]] = {}
    for setting, average in found.apart.items():
        values, across = dict(setting), found.axes[1]
        column = (
            values.pop(across) if len(values) > 1 and values.get(across) in found.levels[1] else ""
        )
        label = ",".join(f"{axis}={values[axis]}" for axis in analysis.sweep.axes if axis in values)
        label += " (baseline)" * (not column and average.members == [analysis.baseline])
        below.setdefault(label, {})[column] = average
    return dict(list(below.items())[:_MOST_COLUMNS])


def _colour_range(averages: Sequence[Average]) -> tuple[float, float]:
    means = [average.mean for average in averages]
    spreads = [average.std**2 for average in averages if not math.isnan(average.std)]
    noise = math.sqrt(sum(spreads) / len(spreads)) if spreads else 0
    middle, span = (max(means) + min(means)) / 2, max(max(means) - min(means), _LEAST_SPAN * noise)
    return middle - span / 2, middle + span / 2
