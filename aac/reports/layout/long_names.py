"""Shorten long row names and labels, so that a table fits on a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_lowercase

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.blocks import Part
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import symbol
from aac.reports.names import implied_axes
from aac.reports.sources.columns import is_number

_LONG_NAME, _LONG_LABELS = 40, 30


def with_axis_columns(parts: Sequence[Part]) -> list[Part]:
    """Replace long row names by a column per axis, if the names consist only of axes."""
    names = [cell for _, table in parts for cell in table.names]
    if max((len(cell.text) for cell in names), default=0) <= _LONG_NAME:
        return list(parts)
    found = list(map(_named_axes, parts))
    points = [point for pairs in found for point in pairs.values()]
    if not all(points):
        return list(parts)
    every = dict.fromkeys(axis for analysis, _ in parts for axis in analysis.sweep.axes)
    axes = [axis for axis in every if any(axis in point for point in points)]
    if "corpus" in axes:  # a block that needs no such column must still fill it
        found = [_named_axes(part, "corpus") for part in parts]
    return [_split(part, axes, pairs) for part, pairs in zip(parts, found, strict=True)]


def _split(part: Part, axes: Sequence[str], pairs: Mapping[Cell, Mapping[str, str]]) -> Part:
    analysis, table = part

    def split(name: Cell) -> list[Cell]:
        if name not in pairs:
            return [*[Cell("")] * len(axes), name]
        values = [pairs[name].get(axis, "–") for axis in axes]
        marks = name.text.removeprefix(analysis.names[int(name.value)]).strip()
        cells = [Cell(text, value=float(text) if is_number(text) else math.nan) for text in values]
        return [*cells, Cell(marks, value=name.value)]

    wider = replace(
        table,
        header=[*map(symbol, axes), "note", *table.header[1:]],
        rows=[[*split(row[0]), *row[1:]] for row in table.rows],
        text_columns=table.text_columns + len(axes),
    )
    return Part(analysis, wider)


def _named_axes(part: Part, kept: str = "") -> dict[Cell, dict[str, str]]:
    """For each name, the configuration's axes, or none if the name says more than they do."""
    analysis, implied = part.analysis, implied_axes(part.analysis.sweep).keys() - {kept}

    def axes_of(index: int) -> dict[str, str]:
        name, axes = analysis.names[index], analysis.runs[index][0].axes
        named = set(name.split(",")) <= {f"{k}={v}" for k, v in axes.items()}
        return {k: v for k, v in axes.items() if named and k not in implied}

    return {cell: axes_of(int(cell.value)) for cell in part.table.names}


def label_letters(analyses: Sequence[Analysis]) -> dict[str, str]:
    """Letters are given over the whole report, so that each means one thing in all its tables."""
    labels: list[str] = []
    for analysis in analyses:
        shared = wording.shared_labels(analysis)
        labels += (label for label in wording.all_labels(analysis) if label not in shared)
    return dict(zip(wording.distinct(labels), ascii_lowercase, strict=False))


def with_label_notes(analysis: Analysis, table: Table, letters: Mapping[str, str]) -> Table:
    """Replace long labels by their `letters`, which a note explains."""
    names = table.names
    indices = [int(cell.value) for cell in names]
    own = wording.own_labels(analysis, indices)
    if all(len(", ".join(labels)) <= _LONG_LABELS for labels in own):
        return table
    spelt, lettered = (wording.name_cells(analysis, indices, each) for each in ({}, letters))
    shorter = dict(zip((cell.text for cell in spelt), lettered, strict=True))
    if not any(cell.text in shorter for cell in names):
        return table
    used = {label for labels in own for label in labels}
    key = "; ".join(f"({letter}) {label}" for label, letter in letters.items() if label in used)
    return replace(
        table,
        rows=[[shorter.get(row[0].text, row[0]), *row[1:]] for row in table.rows],
        notes=[f"{key}.", *table.notes],
    )
