"""The output files that a user names with --out or --per-clip."""

import itertools
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from aac.common.errors import InputError
from aac.common.files import digest, file_digest, write_csv, write_text
from aac.common.machine import cache_folder
from aac.data.io.tree import AUDIO_SUFFIXES
from aac.metrics.names import METRICS
from aac.store.layout import CAPTION_COLUMNS

#: For each flag, the columns that its table may have besides the file names.
_COLUMNS = {"--out": {CAPTION_COLUMNS[1], "start", "end"}, "--per-clip": set(METRICS)}


def checked_output(flag: str, named: str | None, inputs: Iterable[str]) -> Path | None:
    """Refuse an output path before any work is done, if writing there would destroy a file."""
    if named is None:
        return None
    out = Path(named).expanduser().resolve()
    if out in {Path(name).expanduser().resolve() for name in inputs}:
        raise InputError(f"{flag} {named} is one of the files being read. Name another file.")
    if (out.exists() and not out.is_file()) or out.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(
            f"{flag} {named} is a folder, a device or an audio file. Name a CSV file, such as "
            "out.csv."
        )
    if out.is_file() and out.stat().st_size and not _is_earlier_output(out, flag):
        raise InputError(
            f"{flag} {named} would replace a file that this command did not write. Name another "
            "file, or remove that one."
        )
    return out


def _is_earlier_output(file: Path, flag: str) -> bool:
    with file.open("rb") as opened:
        first, *others = opened.readline(10_000).decode(errors="replace").rstrip("\n").split(",")
    return first == CAPTION_COLUMNS[0] and bool(others) and set(others) <= _COLUMNS[flag]


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """An existing file is kept under another name, unless aac wrote it and it is unedited."""
    record = cache_folder() / "written" / digest(str(path))
    try:
        if path.is_file() and path.stat().st_size and not _is_recorded(path, record):
            names = (path.with_stem(f"{path.stem}.earlier{n}") for n in itertools.count(1))
            kept = path.rename(next(name for name in names if not os.path.lexists(name)))
            print(f"note: the table that was in {path} is kept as {kept.name}.", file=sys.stderr)
        write_csv(path, header, rows)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from error
    with suppress(OSError):
        write_text(record, file_digest(path))


def _is_recorded(path: Path, record: Path) -> bool:
    return record.is_file() and record.read_text() == file_digest(path)


def guarded_name(clip: str) -> str:
    """An apostrophe stops a spreadsheet from running a name.

    Unlike the reports' `guarded`, this leaves YouTube's `-abc` as it is, to join by.
    """
    clip = clip.encode(errors="replace").decode()
    return f"'{clip}" if re.match(r"[=+@\t\r]|-.*[^\w. -]", clip, re.DOTALL) else clip
