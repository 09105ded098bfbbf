"""Long labels as letters with a note, so that a printed table need not shrink to hold them."""

from dataclasses import replace
from string import ascii_lowercase

from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.table import Table

_LONG = 30


def with_label_notes(analysis: Analysis, table: Table) -> Table:
    """`table` as it is, unless some row's own labels are long."""
    names = table.names
    indices = [int(cell.value) for cell in names]
    own = wording.own_labels(analysis, indices)
    if all(len(", ".join(labels)) <= _LONG for labels in own):
        return table
    # Letters are given over the whole sweep, so that each means one thing in all its tables.
    every, shared = wording.all_labels(analysis), wording.shared_labels(analysis)
    letters = dict(zip((e for e in every if e not in shared), ascii_lowercase, strict=False))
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
