"""A user's table, whichever file it came from, and the errors that list its columns."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from aac.common.errors import InputError, listed

if TYPE_CHECKING:
    import pandas as pd

#: Whether a row with these column names is the header that a caller is looking for.
IsHeader = Callable[[Sequence[str]], bool]

_MOST_COLUMNS_LISTED = 30
_SAMPLE_ROWS = 200
#: Follows the heading of a column that is named like an earlier one.
AGAIN = " (again)"


class WrongTable(InputError):
    """The file is no table, or lacks a column. A search through a folder passes over it."""


@dataclass(frozen=True)
class Row:
    line: int
    #: By column name, as `column_name` spells it. Cells keep their spaces.
    cells: dict[str, str]
    #: Each column's name as the header wrote it.
    headings: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    #: Whether it had fewer cells than the header, so that its last ones were taken as empty.
    short: bool = False


@dataclass(frozen=True, eq=False)
class SourceTable:
    #: What messages call it.
    name: str
    #: Columns are spelled by `column_name`, and the index has each row's number in the file. A cell
    #: is text, or else what JSON or Parquet held, such as a number or a list.
    frame: "pd.DataFrame"
    #: Each column's name as the header wrote it.
    headings: dict[str, str]
    #: What a row is called in this kind of file.
    unit: str = "line"
    #: The rows that had fewer cells than the header, so that their last ones were taken as empty.
    short: frozenset[int] = frozenset()
    #: Whether it was a mapping from ids, which are then in the column `key`.
    keyed: bool = False

    def __len__(self) -> int:
        return len(self.frame)

    def values(self, column: str) -> list[Any]:
        return list(self.frame[column].tolist())

    def texts(self, column: str) -> list[str]:
        return list(map(cell_text, self.values(column)))

    def sample(self, column: str) -> list[Any]:
        """The cells that are not empty, of rows from all over the table."""
        cells = self.frame[column].iloc[:: max(1, len(self) // _SAMPLE_ROWS)].tolist()
        return [cell for cell in cells if cell_text(cell).strip()]

    def rows(self) -> list[Row]:
        columns = {name: self.texts(name) for name in self.headings}
        return [
            Row(line, dict(zip(columns, cells, strict=True)), self.headings, line in self.short)
            for line, *cells in zip(self.frame.index.tolist(), *columns.values(), strict=True)
        ]

    def column_for(self, flag: str, given: str) -> str:
        """The column that a user has named with a flag."""
        if (name := column_name(given)) not in self.headings:
            raise self.missing(f"column '{shortened(given)}'", flag)
        return name

    def missing(self, what: str, flag: str) -> WrongTable:
        return WrongTable(
            f"{self.name} has no {what}. Its columns are: {self.listed(self.headings)}. "
            f"Name the right one with {flag} NAME."
        )

    def ambiguous(self, what: str, columns: Sequence[str], flag: str) -> InputError:
        return InputError(
            f"{self.name}: {what} could be in any of the columns {self.listed(columns)}. "
            f"Choose with {flag} NAME."
        )

    def listed(self, columns: Iterable[str]) -> str:
        return listed([shortened(self.headings[each]) for each in columns], _MOST_COLUMNS_LISTED)


def make_table(
    name: str,
    header: Sequence[object],
    rows: Sequence[Sequence[Any]],
    numbers: Sequence[int] | None = None,
    twins: bool = False,
    **facts: Any,
) -> SourceTable:
    """Columns without a name are dropped, and so is a column that only repeats another.

    Different columns with one name are refused, or with `twins` are told apart by `AGAIN`.
    """
    import pandas as pd  # a sweep file's --help must not wait for this

    written = [cell_text(each).strip() for each in header]
    index = range(1, len(rows) + 1) if numbers is None else numbers
    frame = pd.DataFrame(rows, index=index, columns=range(len(header)), dtype=object)
    places: dict[str, int] = {}
    for place, column in enumerate(map(column_name, written)):
        while column and not frame[places.setdefault(column, place)].equals(frame[place]):
            if not twins:
                raise InputError(
                    f"{name}: two columns are named '{shortened(column)}'. Rename one."
                )
            written[place] += AGAIN
            column = column_name(written[place])
    frame = frame[list(places.values())].set_axis(list(places), axis="columns")
    return SourceTable(name, frame, {column: written[at] for column, at in places.items()}, **facts)


def column_name(text: str) -> str:
    """`File Name` and `file_name` are one column, as are `caption1` and `Caption 1`."""
    return "_".join(re.findall(r"[^\W\d_]+|\d+", text.casefold()))


def words_of(heading: str) -> list[str]:
    """`windowStart (ms)` has the words `window`, `start` and `ms`."""
    return column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).split("_")


def cell_text(cell: object) -> str:
    """A cell as a CSV file would hold it. Hugging Face's datasets export audio as a mapping."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Mapping) and "path" in cell:
        return cell_text(cell["path"])
    if isinstance(cell, float) and (math.isnan(cell) or cell.is_integer()):
        return "" if math.isnan(cell) else str(int(cell))
    return "" if cell is None else str(cell)


def shortened(text: str, longest: int = 40) -> str:
    """For a message, which stays a few lines whatever a file holds."""
    text = re.sub(r"[\r\n]+", " ", text[: longest + 1].rstrip("\r\n"))
    return text if len(text) <= longest else f"{text[:longest]}…"
