"""Clotho's layout: `clotho_captions_SPLIT.csv` beside a `SPLIT/` folder of audio."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from aac.config.errors import InputError, listed, nearest
from aac.data.corpus import Clip, Corpus, Split
from aac.data.table import Row, read_table
from aac.data.vocabulary import words

FOLDERS = {"train": "development", "val": "validation", "test": "evaluation"}
#: A folder that holds this file is labelled synthetic, also when it is given as `--data`.
SYNTHETIC_MARK = "SYNTHETIC.txt"

_NAME_COLUMNS = ("file_name", "filename")
_CAPTION_COLUMN = re.compile(r"caption_(\d+)")


def table_name(split: str) -> str:
    return f"clotho_captions_{FOLDERS[split]}.csv"


def read_clotho(folder: Path) -> Corpus:
    _check_layout(folder)
    synthetic = (folder / SYNTHETIC_MARK).is_file()
    splits = [_read_split(folder, split) for split in FOLDERS]
    return Corpus("synthetic" if synthetic else folder.name, synthetic, *splits)


def _check_layout(folder: Path) -> None:
    needed = [name for split in FOLDERS for name in (table_name(split), f"{FOLDERS[split]}/")]
    missing = [name for name in needed if not (folder / name).exists()]
    if not missing:
        return
    if not folder.is_dir():
        cause = "is a file, not a folder" if folder.exists() else "does not exist"
    else:
        cause = f"is not a corpus in Clotho's layout: it lacks {listed(missing, 6)}"
    hint = _nearest_corpus(folder) if len(missing) == len(needed) else None
    raise InputError(
        f"--data {folder} {cause}. "
        + (f"Did you mean {hint}? " if hint else "")
        + "Name the folder that holds development/, validation/, evaluation/ and their "
        "clotho_captions_*.csv, or leave --data out for the synthetic corpus."
    )


def _nearest_corpus(folder: Path) -> str | None:
    """A corpus just above, inside or beside a folder that is none."""
    table = table_name("train")
    try:
        if (folder.parent / table).is_file():
            return str(folder.parent)
        found = list(folder.glob(f"*/{table}")) or list(folder.parent.glob(f"*/{table}"))
    except OSError:
        return None
    return nearest(str(folder), [str(path.parent) for path in found]) if found else None


def _is_header(names: Sequence[str]) -> bool:
    return any(name in _NAME_COLUMNS for name in names) and any(
        _CAPTION_COLUMN.fullmatch(name) for name in names
    )


def _read_split(folder: Path, split: str) -> Split:
    table, audio = folder / table_name(split), folder / FOLDERS[split]
    rows = read_table(table, _is_header, "file_name and caption_1, caption_2, ...")
    files = _AudioFolder(audio)
    clips: dict[str, Clip] = {}
    lines: dict[str, int] = {}
    missing = []
    for row in rows:
        written = next(row.cells[column] for column in _NAME_COLUMNS if column in row.cells)
        name = files.name_of(written)
        if name is None:
            missing.append(f"{written!r} (line {row.line})")
        elif name in clips:
            raise InputError(
                f"{table}, line {row.line}: {name!r} is also on line {lines[name]}. "
                "Give each clip one row."
            )
        else:
            clips[name], lines[name] = (
                Clip(name, files.paths[name], _captions(table, row)),
                row.line,
            )
    if missing:
        raise InputError(
            f"{audio} lacks {len(missing)} of the {len(rows)} clips that {table.name} names: "
            f"{listed(missing)}. Put the files there, or remove their rows."
        )
    if not clips:
        raise InputError(f"{table} has no clips. Add a row for each file in {audio}.")
    return Split(split, tuple(clips[name] for name in sorted(clips)))


def _captions(table: Path, row: Row) -> tuple[str, ...]:
    numbered = sorted(
        (int(match[1]), " ".join(cell.split()))
        for column, cell in row.cells.items()
        if (match := _CAPTION_COLUMN.fullmatch(column))
    )
    captions = tuple(text for _, text in numbered if words(text))
    if not captions:
        raise InputError(
            f"{table}, line {row.line}: the clip has no caption. Add one or remove it."
        )
    return captions


class _AudioFolder:
    """Finds a file by its name in a table. Some of Clotho's names begin with a space."""

    def __init__(self, folder: Path) -> None:
        try:
            files = [path for path in folder.iterdir() if path.is_file()]
        except OSError as error:
            raise InputError(f"{folder} cannot be listed: {error.strerror}.") from error
        self.paths = {unicodedata.normalize("NFC", path.name): path for path in files}
        self._trimmed: dict[str, list[str]] = {}
        for name in self.paths:
            self._trimmed.setdefault(name.strip(), []).append(name)

    def name_of(self, written: str) -> str | None:
        if written in self.paths:
            return written
        candidates = self._trimmed.get(written.strip(), [])
        return candidates[0] if len(candidates) == 1 else None
