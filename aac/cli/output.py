"""The files that commands write where the user says."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from aac.config.errors import InputError
from aac.data.tree import SOUND_SUFFIXES
from aac.store.files import write_csv


def checked_output(flag: str, named: str | None, inputs: Iterable[str]) -> Path | None:
    """Refused before any work, if writing there would destroy something."""
    if named is None:
        return None
    out = Path(named).expanduser().resolve()
    if out in {Path(name).expanduser().resolve() for name in inputs}:
        raise InputError(f"{flag} {named} is one of the files being read. Name another file.")
    if (out.exists() and not out.is_file()) or out.suffix.lower() in SOUND_SUFFIXES:
        raise InputError(f"{flag} {named} is no place for a table. Name a file, such as out.csv.")
    return out


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    try:
        write_csv(path, header, rows)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from error


def guarded_name(clip: str) -> str:
    """An apostrophe stops a spreadsheet from running a name.

    Unlike the reports' `guarded`, this leaves YouTube's `-abc` as it is, to join by.
    """
    clip = clip.encode(errors="replace").decode()
    return f"'{clip}" if re.match(r"[=+@\t\r]|-.*[^\w. -]", clip, re.DOTALL) else clip
