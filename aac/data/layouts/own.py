"""A corpus in no published layout: one table, or one for each split, under any names."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from aac.common.errors import InputError, listed
from aac.data.io.caption_files import CaptionFile, read_captions
from aac.data.io.clip_names import spellings
from aac.data.io.columns import ID_COLUMNS, ReadOptions, sentence_columns
from aac.data.io.splits import split_word
from aac.data.io.table import WrongTable
from aac.data.io.table_files import read_table
from aac.data.io.tree import is_audio_name
from aac.data.layouts.manifest import CorpusTable

#: A folder may hold such a file beside each clip, or a program's settings.
SELDOM_TABLES = (".txt", ".json", ".yaml", ".yml")
_MOST_TRIED = 200
_SHARD = re.compile(r"-\d+-of-\d+")


def find_tables(
    folder: Path, paths: Sequence[Path], options: ReadOptions, on_disk: Container[str]
) -> list[CorpusTable]:
    """Those of `paths` that make the corpus. There are none if none has captions."""
    likely = sorted(paths, key=lambda path: path.suffix.lower() in SELDOM_TABLES)[:_MOST_TRIED]
    read: dict[Path, CaptionFile] = {}
    for path in sorted(likely, key=is_secondary):
        words = {word_of(p) for p in read if not is_secondary(p)}
        is_needed = not (is_secondary(path) and words) or word_of(path) not in {"", *words}
        if each := _captions_in(path, options, on_disk, is_needed):
            read[path] = each
    # A table of descriptions is the corpus only where none has captions.
    read = {p: each for p, each in read.items() if "caption" in each.captions[0]} or read
    tables = _without_other_formats([CorpusTable(p, each, word_of(p)) for p, each in read.items()])
    tables = _without_secondary(tables)
    if len({_unsharded(table.path) for table in tables}) == 1:
        return [table._replace(word="") for table in tables]
    named = [table for table in tables if table.word]
    # AudioCaps' own names win over a train_fixed.csv or an all.csv beside them.
    plain = {table.word for table in named if table.path.stem.isalpha()}
    if len(plain) < 2 and len(named) < len(tables):
        raise _several(folder, tables)
    return one_set(folder, [t for t in named if t.path.stem.isalpha() or t.word not in plain])


def is_secondary(path: Path) -> bool:
    """Beside a CSV or JSON table, such a file is mostly a copy of it, or about something else."""
    return path.suffix.lower() in (".parquet", ".xlsx", ".yaml", ".yml")


def word_of(table: Path) -> str:
    """Hugging Face's audio folders have train/metadata.csv."""
    return split_word(table.stem) or split_word(table.parent.name) or ""


def held_out_word(table: Path) -> str:
    """The word in its own name for a validation or test split, or ""."""
    word = split_word(table.stem)
    return word if word and word not in ("train", "dev") else ""


def one_set(folder: Path, tables: list[CorpusTable]) -> list[CorpusTable]:
    if len({table.word for table in tables}) < len({_unsharded(table.path) for table in tables}):
        raise _several(folder, tables)
    return tables


def has_no_captions(path: Path) -> bool:
    """Whether it lists clips and nothing that could be their captions, as a challenge's does."""
    with suppress(InputError):
        table = read_table(path, lambda names: any(name in ID_COLUMNS for name in names))
        captions = [column for column in table.headings if "caption" in column or column == "text"]
        return bool(len(table)) and not (
            any(map(table.sample, captions)) or sentence_columns(table)
        )
    return False


def _captions_in(
    path: Path, options: ReadOptions, on_disk: Container[str], is_needed: bool
) -> CaptionFile | None:
    """None for a file without captions. A malformed table is an error if it `is_needed`."""
    suffix = path.suffix.lower()
    try:
        content = read_captions(path, "corpus", options, on_disk)
    except WrongTable:
        if is_needed and suffix not in SELDOM_TABLES and _mentions_captions(path, in_header=True):
            raise
        return None
    except InputError:
        if is_needed and (_mentions_captions(path) or suffix in (".parquet", ".xlsx")):
            raise
        return None
    if not any(text for entry in content.entries for text in entry.captions):
        return None
    # Any mapping of texts reads as captions by id.
    is_about_audio = "key" not in content.columns or is_audio_name(content.entries[0].id)
    return content if is_about_audio or _mentions_captions(path) else None


def _mentions_captions(path: Path, in_header: bool = False) -> bool:
    """Whether a column or key near the start of the file has "caption" in its name."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4096).lower().replace(b"\0", b"")
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
            return bool(re.search(rb'"caption\w*"\s*:', start))
        if path.suffix.lower() in (".yaml", ".yml"):
            return False  # a captioning program's settings do too
        return bool(
            re.search(
                rb'\A(.*[,;\t|])?"?captions?(_?1)?"?\s*([,;\t|\n]|$)' if in_header else rb"caption",
                start,
            )
        )
    return False


def _without_other_formats(tables: list[CorpusTable]) -> list[CorpusTable]:
    """Many copies of a corpus have each table both as CSV and as JSON."""

    def rows(table: CorpusTable) -> object:
        entries = table.content.entries
        return [(spellings(e.id)[-1], e.captions, e.split, e.start, e.end) for e in entries]

    kept: list[CorpusTable] = []
    for table in tables:
        others = (t for t in kept if t.word == table.word and t.path.suffix != table.path.suffix)
        if not any(rows(other) == rows(table) for other in others):
            kept.append(table)
    return kept


def _without_secondary(tables: list[CorpusTable]) -> list[CorpusTable]:
    """A secondary table counts only for a split that the others lack. A note names the rest."""
    words = {table.word for table in tables if not is_secondary(table.path)}
    passed = [t.path for t in tables if words and is_secondary(t.path) and t.word in {"", *words}]
    kept = [table for table in tables if table.path not in passed]
    if passed:
        first, names = kept[0], listed([path.name for path in passed], 4)
        note = f"{first.path.name} was read, and not {names}. To read that, name it as the corpus."
        kept[0] = first._replace(content=replace(first.content, notes=[*first.content.notes, note]))
    return kept


def _unsharded(path: Path) -> Path:
    """Hugging Face cuts a split into train-00000-of-00002.parquet and so on."""
    return path.with_name(_SHARD.sub("", path.name))


def _several(folder: Path, tables: Sequence[CorpusTable]) -> InputError:
    names = [str(table.path.relative_to(folder)) for table in tables]
    return InputError(
        f"{folder} holds the tables of more than one corpus: {listed(names, 8)}. Name the folder "
        "of the corpus that you want, or a single table."
    )
