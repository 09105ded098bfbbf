"""Read a table of predictions, of references or of a corpus as one entry for each row."""

import re
import unicodedata
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from aac.common.errors import InputError, count, listed
from aac.config.settings import NONE
from aac.data.io.columns import (
    COLUMN_FLAGS,
    VIDEO_IDS,
    ReadOptions,
    Role,
    caption_columns,
    id_column,
    names_captions,
    rival_audio,
)
from aac.data.io.entries import CaptionEntry
from aac.data.io.nested import nested_table
from aac.data.io.packed_cells import is_broken_list, unpacked, with_times_spread
from aac.data.io.source_ids import source_ids_by_row
from aac.data.io.split_columns import FLAG, SplitColumns, split_columns
from aac.data.io.table import SourceTable, cell_text, shortened
from aac.data.io.table_files import read_table
from aac.data.io.times import TimeColumns, plain_time, time_columns
from aac.data.io.tree import is_audio_name

MAX_CHARACTERS = 2000

#: What R, pandas and spreadsheets write where a clip has fewer captions than there are columns.
_ABSENT = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")
_RATES = ("sample_rate", "sampling_rate", "samplerate", "sr", "fs")


@dataclass(frozen=True)
class CaptionFile:
    entries: list[CaptionEntry]
    #: The names of all its columns, and the caption columns among them.
    columns: Sequence[str]
    captions: Sequence[str]
    #: Which columns were used for what, in words.
    used: str
    times: TimeColumns
    #: A column that may hold splits, and was not used.
    unused_split: str
    notes: Sequence[str]


def read_captions(
    source: object, role: Role, options: ReadOptions | None = None, on_disk: Container[str] = ()
) -> CaptionFile:
    """`source` is a file, or the mappings and lists that a JSON file would hold."""
    options = options or ReadOptions()
    holds_rows = partial(names_captions, role)
    if isinstance(source, Path):
        table = read_table(source, options.is_header, holds_rows=holds_rows)
    else:
        table = nested_table(role, source, options.is_header, holds_rows)
    if not len(table):
        raise InputError(f"{table.name} has no captions. Check that it is the right file.")
    if options.start != NONE:
        table = with_times_spread(table)
    captions = caption_columns(table, role, options)
    table, notes = _with_broken_rows_joined(table, captions)
    ids = id_column(table, role, options, captions, on_disk)
    taken, is_corpus = [ids, *captions], role == "corpus"
    times = time_columns(table, options, taken, asks=is_corpus)
    splits = split_columns(table, options, taken) if is_corpus else SplitColumns([])
    entries = _entries(table, role, ids, captions, times, splits.labels, notes)
    for entry in entries:
        if fault := _fault(entry, role):
            raise _refusal(table, role, entry.place, fault)
    rivals = {FLAG: (splits.columns, splits.rivals)}
    if is_corpus and not options.ids:
        rivals["--audio-column"] = [ids], rival_audio(table, ids, on_disk)
    notes += [
        f"In {Path(table.name).name}, the column {table.listed(own)} was used, and "
        f"{table.listed(others)}, which differs from it, was not. {flag} NAME chooses."
        for flag, (own, others) in rivals.items()
        if others
    ]
    uses = {
        "audio" if is_corpus else "id": [ids],
        "prediction" if role == "predictions" else "captions": captions,
        "split": splits.columns,
        "start": [times.start] if times.start else [],
        "duration" if times.is_duration else "end": [times.end] if times.end else [],
    }
    used = ", ".join(f"{use}={_names(table, columns)}" for use, columns in uses.items() if columns)
    return CaptionFile(entries, list(table.headings), captions, used, times, splits.unused, notes)


def _refusal(table: SourceTable, role: Role, place: str, fault: object) -> InputError:
    message = f"{table.name}, {place}: {fault}"
    if len(table.headings) > 2:
        message += (
            f" The columns are: {table.listed(table.headings)}. You can choose other columns with "
        )
        message += f"{' and '.join(COLUMN_FLAGS[role])}."
    return InputError(message)


def _names(table: SourceTable, columns: Sequence[str]) -> str:
    written = [shortened(table.headings[column]) for column in columns]
    return f"{written[0]}…{written[-1]}" if written[2:] else "+".join(written)


def _with_broken_rows_joined(
    table: SourceTable, captions: Sequence[str]
) -> tuple[SourceTable, list[str]]:
    """AudioCaps v2 has captions with a line break and no quotes. Each of its rows has a number."""
    first, last = table.frame.columns[0], table.frame.columns[-1]
    broken = []
    for line in sorted(table.short - {table.frame.index[0]}) if last in captions else ():
        start, *rest = cells = list(map(cell_text, table.frame.loc[line]))
        if first == "audiocap_id" and not start.strip().isdigit():
            broken.append((line, ",".join(cells).rstrip(",")))
        elif " " in start.strip() and not is_audio_name(start) and not any(rest):
            raise InputError(
                f"{table.name}, line {line}: {shortened(start)!r} seems to continue the caption "
                "above it. Join the two lines, or remove this one if it does not belong to the "
                "table."
            )
    if not broken:
        return table, []
    frame = table.frame.drop(index=[line for line, _ in broken])
    for line, text in broken:
        frame.loc[frame.index[frame.index.searchsorted(line) - 1], last] += f" {text}"
    lines = listed([str(line) for line, _ in broken])
    note = f"In {Path(table.name).name}, {count(len(broken), 'line')} continued a caption"
    return replace(table, frame=frame), [
        f"{note} after a line break, and was joined to it: {lines}."
    ]


def _entries(
    table: SourceTable,
    role: Role,
    ids: str,
    captions: Sequence[str],
    times: TimeColumns,
    splits: Sequence[str] | None,
    notes: list[str],
) -> list[CaptionEntry]:
    """Make an entry for each row, and append any warnings to `notes`."""
    nothing = [None] * len(table)
    video, audiocaps = ids in VIDEO_IDS, "audiocap_id" in table.headings

    def spelled(column: str | None, plain: Callable[[str], str]) -> Sequence[str | None]:
        return [plain(text.strip()) or None for text in table.texts(column)] if column else nothing

    cells = [list(map(unpacked, table.values(column))) for column in captions]
    # Whether each row may be one caption of a clip that has further rows.
    long_form = len(captions) == 1 and not captions[0][-1].isdigit() and role != "predictions"
    where = f"In {Path(table.name).name}, the cells under {table.listed(captions)}"
    if long_form and (separator := _separator(table, captions[0], role)):
        cells[0] = [c.split(separator) if isinstance(c, str) else c for c in cells[0]]
        if separator != "\t":
            notes.append(f"{where} were split into captions at each {separator!r}.")
    elif role == "references" and 2 * sum("\n" in str(c).strip() for c in cells[0]) > len(table):
        notes.append(f"{where} have line breaks, and each was read as one caption.")
    rate = next((c for c in _RATES if c in table.headings), None) if times.start else None
    other_id = next((c for c in ("audiocap_id", "key") if c in table.headings), None)
    entries = []
    for number, clip, texts, start, end, row_id, split, sources, hertz in zip(
        table.frame.index.tolist(),
        table.values(ids),
        zip(*cells, strict=True),
        spelled(times.start, plain_time),
        spelled(times.end, plain_time),
        spelled(other_id, _plain_number),
        splits or nothing,
        source_ids_by_row(table),
        spelled(rate, _plain_number),
        strict=True,
    ):
        place = f"{table.unit} {number}"
        try:
            name, own = _id(clip), _captions(texts, may_lack=role != "predictions")
        except ValueError as error:
            raise _refusal(table, role, place, error) from None
        name = name.strip().removeprefix("'") if video else name
        is_one = long_form and not table.keyed and not isinstance(texts[0], list | tuple)
        facts = (
            row_id,
            video,
            split,
            audiocaps,
            sources,
            int(hertz) if hertz and hertz.isdecimal() else 0,
        )
        entries.append(CaptionEntry(name, own, place, is_one, start, end, *facts))
    return entries


def _separator(table: SourceTable, column: str, role: Role) -> str | None:
    """What joins a clip's captions in each cell. Prose may hold a line break or a semicolon."""
    cells = [cell.strip() for cell in table.values(column) if isinstance(cell, str)]
    for separator in "\t|":
        if 2 * sum(separator in cell for cell in cells) >= len(table):
            return separator
    for separator, least in {"\n": 1, ";": 2}.items() if role == "references" else ():
        counts = {cell.count(separator) for cell in cells}
        if len(cells) == len(table) > 1 and len(counts) == 1 and min(counts) >= least:
            return separator
    return None


def _plain_number(text: str) -> str:
    """`30.0` and `30,00` are `30`."""
    return re.sub(r"^(\d+)[.,]0{1,2}$|^(\d+)\.0+$", lambda match: match[1] or match[2], text)


def _id(cell: object) -> str:
    if isinstance(cell, bool | list) or (isinstance(cell, Mapping) and "path" not in cell):
        raise ValueError(f"{shortened(repr(cell))} is not an id. Use text or a number.")
    return _normal(cell_text(cell))


def _captions(cells: Sequence[Any], may_lack: bool) -> tuple[str, ...]:
    texts = []
    for cell in cells:
        is_null = not isinstance(cell, str | list | tuple) and not cell_text(cell)
        if (is_null and may_lack) or (cells[1:] and isinstance(cell, str) and cell in _ABSENT):
            cell = ""
        items = cell if isinstance(cell, list | tuple) else [cell]
        # A data loader wraps each caption, or all of them, in a further list.
        if all(isinstance(i, list | tuple) and 1 in (len(i), len(items)) for i in items):
            items = [text for item in items for text in item]
        for item in items:
            text = "" if item is None and may_lack else item
            if isinstance(item, Mapping):
                text = next((item[k] for k in ("caption", "sentence", "text") if k in item), None)
            if not isinstance(text, str):
                shown = shortened(repr(item))
                raise ValueError(f'the caption {shown} is not text. For none, write "".')
            if is_broken_list(text):
                raise ValueError(f"the list {shortened(text)} is cut off or malformed. Fix it.")
            texts.append(" ".join(_normal(text).split()))
    return tuple(texts)


def _normal(text: str) -> str:
    return (
        text
        if text.isascii()
        else unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    )


def _fault(entry: CaptionEntry, role: Role) -> str | None:
    if not entry.id.strip():
        return (
            "the clip has no id. Add it, or remove the row. In an Excel workbook, unmerge any "
            "merged cells."
        )
    if entry.id.strip() == "#NAME?":
        return (
            "the id is #NAME?. A spreadsheet program writes this in place of an id that begins "
            "with '-'. Use the original table."
        )
    if role == "predictions" and len(entry.captions) != 1:
        return (
            f"a system gives one caption per clip, but this row has {len(entry.captions)}. Check "
            "the order of the files: the predictions come first, then the references."
        )
    if max(map(len, entry.captions), default=0) > MAX_CHARACTERS:
        return (
            f"a caption is over {MAX_CHARACTERS:,} characters. Shorten it, or check that row for a "
            "double quote that is not closed."
        )
    return None
