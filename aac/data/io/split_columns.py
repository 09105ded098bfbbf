"""Find the column that says which split each row is in, whatever it is called."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from aac.common.errors import InputError, listed
from aac.config.settings import NONE
from aac.data.io.columns import ReadOptions
from aac.data.io.splits import split_word
from aac.data.io.table import SourceTable, cell_text, shortened, words_of
from aac.data.io.tree import is_audio_name

FLAG = "--split-column"
ADVICE = (
    f"Say which values are which split, as in {FLAG} NAME --split-values val=4,test=5; or have the "
    f"splits drawn with {FLAG} {NONE}."
)
_NAMED = re.compile(r"(\w+_)?split(_name)?|subset|set|partition")
_SWITCH = re.compile(r"((is|in|for|use_for)_(audioset_)?)?[a-z]+(_(set|split|data))?")
#: Such a column may hold splits under numbers, which only its owner can tell apart.
_SUSPECT = re.compile(r"(\w+_)?(k?fold|stage|phase|part|usage|purpose|mode)")
#: A column of such a name, or with such a value, is about splits in a code of its own.
_CODED_NAME = re.compile(r"(^|_)(split|hold_?out|held_?out|train_(val_|dev_)?test)(_|$)")
_CODED_VALUES = {"test", "val", "validation", "trn", "tst", "holdout", "heldout", "held-out"}
#: "train" is also a class of audio.
_CLASSES = re.compile(r"(\w+_)?(label|class|category|tag|event|scene|keyword)s?(_name)?")
YES = {"true", "yes", "y", "t", "x", "1", "1.0", "1,0"}
NO = {"false", "no", "n", "f", "0", "0.0", "0,0", ""}
_MOST_VALUES, _LONGEST_VALUE = 20, 40


class SplitColumns(NamedTuple):
    columns: list[str]
    #: For each row, a name that `split_word` can read. None without a column.
    labels: list[str] | None = None
    #: A column that may hold splits and was not used. A note names it if splits are drawn.
    unused: str = ""
    #: The columns that give other splits than `split` does.
    rivals: Sequence[str] = ()


def split_columns(table: SourceTable, options: ReadOptions, taken: list[str]) -> SplitColumns:
    """`taken` are the columns that mean something else."""
    if options.split == NONE:
        return SplitColumns([])
    if options.split:
        return _read(table, [table.column_for(FLAG, options.split)], options)
    values = {c: counts for c in table.headings if c not in taken and (counts := _values(table, c))}
    switches = [c for c in values if _switched(table, c) and values[c].keys() <= YES | NO]
    switches = [c for c in switches if values[c].keys() & YES and values[c].keys() & NO]
    are_plain = bool(switches) and all(_is_plain_switch(table, c, values[c]) for c in switches)
    named = [
        c for c in table.headings if c not in taken and _NAMED.fullmatch(c) and table.sample(c)
    ]
    named = [c for c in named if c not in switches]
    worded = [c for c in values if len(_words(values[c]) - {None}) > 1]
    if found := [c for c in named if c in worded] or worded or named:
        chosen = "split" if "split" in found else found[0]
        read = _read(table, [chosen], options)
        meant = list(map(split_word, read.labels or ()))
        rivals = [c for c in found if list(map(split_word, table.texts(c))) != meant]
        if are_plain and _contradict(table, switches, meant):
            rivals += switches
        if rivals and (chosen != "split" or chosen not in worded):
            raise table.ambiguous("the splits", [chosen, *rivals], FLAG)
        return read._replace(rivals=rivals)
    if are_plain:
        return _read(table, switches, options)
    if unclear := switches + [c for c in values if _may_be_coded(table, c, values[c])]:
        raise InputError(
            f"{table.name}: the column {table.listed(unclear[:1])} may hold the splits. It has "
            f"{listed([repr(shortened(value)) for value in values[unclear[0]]])}. {ADVICE}"
        )
    suspects = [c for c in values if _SUSPECT.fullmatch(c) and len(values[c]) > 1]
    return SplitColumns([], None, table.listed(suspects))


def _values(table: SourceTable, column: str) -> Counter[str]:
    """Empty for a column with too many different values, or too long ones, to name splits."""
    sample = {cell_text(cell) for cell in table.sample(column)}
    if len(sample) > _MOST_VALUES or any(
        len(text) > _LONGEST_VALUE or text.count(" ") > 2 or is_audio_name(text) for text in sample
    ):
        return Counter()
    return Counter(text.strip().casefold() for text in table.texts(column))


def _words(values: Counter[str]) -> set[str | None]:
    return set(map(split_word, values))


def _name(table: SourceTable, column: str) -> str:
    return "_".join(words_of(table.headings[column]))


def _switched(table: SourceTable, column: str) -> str | None:
    """The split that a column such as `isTest` marks."""
    return split_word(_name(table, column))


def _contradict(table: SourceTable, switches: list[str], meant: list[str | None]) -> bool:
    """Whether a switch marks a training row as held out."""
    return any(
        word == "train" and text.strip().casefold() in YES
        for column in switches
        if _switched(table, column) != "train"
        for word, text in zip(meant, table.texts(column), strict=True)
    )


def _may_be_coded(table: SourceTable, column: str, values: Counter[str]) -> bool:
    if not 1 < len(values) <= 4 or _CLASSES.fullmatch(column):
        return False
    is_mostly_training = 2 * (values["train"] + values["training"]) >= values.total()
    is_named = bool(_CODED_NAME.search(_name(table, column)))
    return is_mostly_training or is_named or not _CODED_VALUES.isdisjoint(values)


def _is_plain_switch(table: SourceTable, column: str, values: Counter[str]) -> bool:
    """`is_valid` that is mostly true, or `train` that is seldom true, is about something else."""
    share = sum(values[value] for value in YES) / values.total()
    usual = {"train": share >= 0.5, "val": share < 0.5}.get(str(_switched(table, column)), True)
    return usual and bool(_SWITCH.fullmatch(_name(table, column)))


def _read(table: SourceTable, columns: list[str], options: ReadOptions) -> SplitColumns:
    cells = [[text.strip() for text in table.texts(column)] for column in columns]
    if meant := {value.casefold(): split for value, split in options.split_values.items()}:
        if absent := meant.keys() - {text.casefold() for text in cells[0]}:
            has = listed([repr(shortened(text)) for text in dict.fromkeys(cells[0])], 12)
            raise InputError(
                f"{table.name}: no row has {min(absent)!r} under {table.listed(columns)}, which "
                f"has {has}. Check --split-values."
            )
        return SplitColumns(columns[:1], [meant.get(text.casefold(), "train") for text in cells[0]])
    words = [_switched(table, column) for column in columns]
    if not all(words) or not {text.casefold() for text in cells[0]} <= YES | NO:
        return SplitColumns(columns, cells[0])
    others = "train" if "train" not in words else "" if "test" in words else "test"
    labels = [
        " and ".join(str(w) for w, cell in zip(words, row, strict=True) if cell.casefold() in YES)
        for row in zip(*cells, strict=True)
    ]
    return SplitColumns(columns, [label or others for label in labels])
