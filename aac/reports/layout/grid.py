"""A sweep as a grid: the lead metric by one axis (main effects) and by two (pivots)."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from aac.common.errors import and_list, count
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.caveats import reminder
from aac.reports.layout.table import Cell, Table, table_key
from aac.reports.layout.wording import first_names, symbol
from aac.reports.names import SWEEP, implied_axes
from aac.reports.rows import heading
from aac.reports.stats.margins import Average, Margin, confounded_axes, margin, varying

#: An axis with more values gets no table.
MOST_LEVELS = 40
_MOST_NAMED = 4
_PAPERS_PAIRS = (("m", "lambda"), ("loss", "pooling"), ("encoder", "decoder"))
_MOST_COLUMNS = 12
# Colours cover at least this many standard deviations, so that noise is not painted as a pattern.
_LEAST_SPAN = 4


def grid_axes(analysis: Analysis) -> list[str]:
    """The axes that vary. None for joined sweeps, or for runs scored on different clips."""
    if analysis.sweep.searched:  # an average over finalists says nothing about an axis
        return []
    points, axes = grid_points(analysis), analysis.sweep.axes
    # In another tool's file, two configurations may differ in something that has no column.
    told_apart = len({frozenset(point.items()) for point in points}) == len(points)
    alike = analysis.comparable(analysis.lead).all()
    one_sweep = SWEEP not in axes or SWEEP in implied_axes(analysis.sweep)
    return varying(points, axes) if told_apart and alike and one_sweep else []


def margin_of(analysis: Analysis, *axes: str) -> Margin | None:
    found = margin(grid_points(analysis), analysis.scores[analysis.lead], axes)
    return found if found and any(not math.isnan(c.mean) for c in found.cells.values()) else None


def coverage_note(found: Margin) -> str:
    """A note on which settings were averaged, if the grid has more."""
    if found.settings >= found.offered:
        return ""
    kept = [
        ",".join(f"{axis}={value}" for axis in found.over if (value := dict(setting).get(axis)))
        for setting in found.common
    ]
    return (
        f"Only {found.settings:,} of the {count(found.offered, 'setting')} can be averaged "
        f"({first_names(kept, _MOST_NAMED)}), as some cell lacks the others."
    )


def confounding_notes(analysis: Analysis) -> list[str]:
    return [
        f"{symbol(axis)} changes with {symbol(leader)}, so a difference may be that of either."
        for axis, leader in _confounded(analysis).items()
    ]


def grid_points(analysis: Analysis) -> list[Mapping[str, str]]:
    """Each configuration's axes, without those whose value another one fixes."""
    tied = _confounded(analysis)
    return [{k: v for k, v in runs[0].axes.items() if k not in tied} for runs in analysis.runs]


def _confounded(analysis: Analysis) -> dict[str, str]:
    points = [runs[0].axes for runs in analysis.runs]
    return confounded_axes(points, varying(points, analysis.sweep.axes))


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
        rows, columns = map(len, found.levels) if found else (0, 0)
        if found and 1 < rows <= MOST_LEVELS and 1 < columns <= _MOST_COLUMNS:
            tables.append(_pivot(analysis, found))
    return tables


def _pivot(analysis: Analysis, found: Margin) -> Table:
    metric, (down, across) = analysis.lead, found.axes
    below = _below(analysis, found)
    under = [average for row in below.values() for average in row.values()]
    averages = [a for a in (*found.cells.values(), *under) if not math.isnan(a.mean)]
    # The deepest colour is the best score.
    low, high = _colour_range(averages)[:: analysis.sweep.sense(metric) or 1]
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
        return own._replace(
            heat=heat, mark=f"{own.mark}†" if index == analysis.chosen else own.mark
        )

    rows = [
        [Cell(level), *(cell(found.cells.get((level, column))) for column in found.levels[1])]
        for level in found.levels[0]
    ]
    for label, row in below.items():
        columns = [""] if "" in row else found.levels[1]
        rows.append([Cell(label, is_name=True), *(cell(row.get(column)) for column in columns)])
    marks = "".join(each.mark for row in rows for each in row)
    statistic = "Mean" if "std" in analysis.options.hide else "Mean ± std"
    notes = [f"{statistic} over {n} seeds." if n > 1 else "One seed."]
    if not found.exact:
        notes.append(
            f"Every cell averages the same {count(found.settings, 'setting')} of "
            f"{and_list([symbol(axis) for axis in found.over])} within each seed."
        )
        notes += filter(None, [coverage_note(found)])
    if found.exact and not any(label.endswith("(baseline)") for label in below):
        notes.append(f"The baseline is {analysis.names[analysis.baseline]}.")
    meanings = {"*": wording.star_note(analysis), "†": "† was chosen on validation."}
    notes += [meaning for mark, meaning in meanings.items() if mark in marks]
    ends = (wording.number(analysis, metric, end) for end in (low, high))
    title = f"{heading(metric)} by {symbol(down)} and {symbol(across)}"
    return Table(
        key=table_key("pivot", down, across),
        title=wording.titled(analysis, title, [metric]),
        header=[f"{symbol(down)} \\ {symbol(across)}", *found.levels[1]],
        rows=rows,
        rules=frozenset([len(found.levels[0])] if below else []),
        notes=notes + confounding_notes(analysis) + reminder(analysis),
        legend=f"Blue deepens from {' to '.join(ends)}, a range of at least {_LEAST_SPAN} standard "
        "deviations.",
    )


def _below(analysis: Analysis, found: Margin) -> dict[str, dict[str, Average]]:
    """The rows to print under the pivot: configurations without a cell in it, such as λ = 0.

    A row has its averages by column, or under "" one for all columns.
    """
    below: dict[str, dict[str, Average]] = {}
    for setting, average in found.apart.items():
        values, across = dict(setting), found.axes[1]
        column = (
            values.pop(across) if len(values) > 1 and values.get(across) in found.levels[1] else ""
        )
        label = ",".join(f"{axis}={values[axis]}" for axis in analysis.sweep.axes if axis in values)
        if not column and average.members == [analysis.baseline]:
            label += " (baseline)"
        below.setdefault(label, {})[column] = average
    return dict(list(below.items())[:_MOST_COLUMNS])


def _colour_range(averages: Sequence[Average]) -> tuple[float, float]:
    means = [average.mean for average in averages]
    spreads = [average.std**2 for average in averages if not math.isnan(average.std)]
    noise = math.sqrt(sum(spreads) / len(spreads)) if spreads else 0
    middle, span = (max(means) + min(means)) / 2, max(max(means) - min(means), _LEAST_SPAN * noise)
    return middle - span / 2, middle + span / 2


def effects_table(analysis: Analysis) -> Table | None:
    """The lead metric by each axis alone. With one axis, the main table shows that already."""
    axes, metric = grid_axes(analysis), analysis.lead
    if len(axes) < 2:
        return None
    rows: list[list[Cell]] = []
    rules, left_out, partial = set(), [], []
    margins = {axis: margin_of(analysis, axis) for axis in axes}
    finer = any(found and found.settings > 1 for found in margins.values())
    for axis, found in margins.items():
        if found and len(found.cells) > 1 and len(found.levels[0]) <= MOST_LEVELS:
            rules.add(len(rows))
            rows += _effect(analysis, found, finer)
            partial += [f"{symbol(axis)}: {note}" for note in [coverage_note(found)] if note]
        else:
            left_out.append(symbol(axis))
    if not rows:
        return None
    has_std = any("±" in cell.text for row in rows for cell in row)
    std_note = " ± is that average's standard deviation over n seeds." if has_std else ""
    notes = [
        "An axis's values are averaged over the same settings of the other axes: those that all of "
        f"them have finished.{std_note}",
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
        text_columns=2,
        notes=notes + confounding_notes(analysis) + reminder(analysis),
    )


def _effect(analysis: Analysis, found: Margin, finer: bool) -> list[list[Cell]]:
    (axis,), metric, rows = found.axes, analysis.lead, []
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
