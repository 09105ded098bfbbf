"""Long names as a column per axis, which is how a paper fits six axes beside nine metrics."""

import math
from dataclasses import replace

from aac.reports.analysis import Analysis
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import symbol
from aac.reports.sources.columns import is_number

_LONG = 40


def with_axis_columns(analysis: Analysis, table: Table) -> Table:
    """`table` as it is, unless its rows have long names that say only what their axes say."""
    names = table.names
    if max((len(cell.text) for cell in names), default=0) <= _LONG:
        return table
    pairs = {cell: _named_axes(analysis, int(cell.value)) for cell in names}
    if not all(pairs.values()):
        return table
    axes = [axis for axis in analysis.sweep.axes if any(axis in each for each in pairs.values())]

    def stubs(name: Cell) -> list[Cell]:
        if name not in pairs:
            return [*[Cell("")] * len(axes), name]
        values = [pairs[name].get(axis, "–") for axis in axes]
        marks = name.text.removeprefix(analysis.names[int(name.value)]).strip()
        cells = [Cell(text, value=float(text) if is_number(text) else math.nan) for text in values]
        return [*cells, Cell(marks, value=name.value)]

    return replace(
        table,
        header=[*map(symbol, axes), "", *table.header[1:]],
        rows=[[*stubs(row[0]), *row[1:]] for row in table.rows],
        stubs=table.stubs + len(axes),
    )


def _named_axes(analysis: Analysis, index: int) -> dict[str, str]:
    """A configuration's axes, or none if its name says more than they do."""
    name = analysis.names[index]
    axes = analysis.configs[name][0].axes
    return axes if set(name.split(",")) <= {f"{k}={v}" for k, v in axes.items()} else {}
