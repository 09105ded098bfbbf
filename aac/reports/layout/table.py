"""The table type from which every output format is rendered."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from aac.config.labels import Label
from aac.reports.layout.audience import for_paper


class Cell(NamedTuple):
    text: str
    #: A star, which hangs outside the column so that digits stay aligned.
    mark: str = ""
    #: What the cell is sorted by, where its text would not do.
    value: float = math.nan
    #: From 0 to 1, in a heat map.
    heat: float = math.nan
    #: Whether the text is a configuration's name, in which a paper prints `lambda` as λ.
    is_name: bool = False
    #: The user's labels that are part of the text, in its order.
    labels: tuple[Label, ...] = ()
    #: Whether it is the best score of its column and block.
    bold: bool = False

    @property
    def spread(self) -> str:
        """What follows a mean: its ± and its own n."""
        found = re.search(r" (±|\(n=).*", self.text)
        return found[0] if found else ""

    def __str__(self) -> str:
        return self.text + self.mark


@dataclass(frozen=True, kw_only=True)
class Table:
    #: Unique in its report, and fit for a label or a file's name.
    key: str
    title: str
    header: list[str] = field(default_factory=list)
    #: A row with fewer cells than the header stretches its last one over the rest.
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The rows that have a rule above them.
    rules: frozenset[int] = frozenset()
    #: How many columns at the left hold text and not numbers.
    text_columns: int = 1
    #: What the colours mean, if it is a heat map.
    legend: str = ""
    #: In a table of several test sets: the first row of each block, and its test set.
    blocks: dict[int, str] = field(default_factory=dict)

    def headed(self, again_at: Sequence[int] = ()) -> "Table":
        """With a first column that names each block, at its start and in the rows `again_at`."""
        if not self.blocks:
            return self
        rows, name = [], ""
        for index, row in enumerate(self.rows):
            name = self.blocks.get(index, name)
            rows.append([Cell(name if index in self.blocks or index in again_at else ""), *row])
        header = ["Dataset", *self.header]
        return replace(self, header=header, rows=rows, text_columns=self.text_columns + 1)

    def for_paper(self) -> "Table":
        """With a title that can stand alone, and without the notes for whoever runs the sweep."""
        notes = list(filter(None, map(for_paper, self.notes)))
        if any("†" in str(cell) for row in self.rows for cell in row) and "†" not in "".join(notes):
            notes.append("† was chosen on validation.")
        return replace(self, title=for_paper(self.title), notes=notes)

    @property
    def names(self) -> list[Cell]:
        """The first cells that name a configuration, whose index is their value."""
        return [row[0] for row in self.rows if row[0].is_name and not math.isnan(row[0].value)]

    @cached_property
    def _longest_spreads(self) -> list[str]:
        columns = zip_longest(*self.rows, fillvalue=Cell(""))
        return [max((cell.spread for cell in column), key=len) for column in columns]

    def filler(self, cell: Cell, column: int) -> str:
        """Invisible padding after a mean that has no ±, so that it aligns with the other means."""
        longest = self._longest_spreads[column] if column >= self.text_columns else ""
        return longest[len(cell.spread) :]


def table_key(*parts: str) -> str:
    return re.sub(r"[^\w-]+", "_", "-".join(parts))[:60]
