"""Atomic writes and content digests."""

import csv
import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aac.common.shared_disk import exists

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)
_READ_ATTEMPTS = 5


def nearest_existing(path: Path) -> Path:
    """The path itself if it exists, or else its closest parent that does."""
    return next(each for each in (path, *path.parents) if each.exists())


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


def discard(folder: Path, through: Path | None = None) -> None:
    """Remove a folder atomically, by first moving it aside, or into the folder `through`."""
    aside = temporary_beside(through / folder.name if through else folder)
    with suppress(FileNotFoundError):
        folder.rename(aside)
    shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def creating_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary path whose content becomes `folder` if the block succeeds."""
    draft = temporary_beside(folder)
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_published(path: Path | str) -> bytes:
    """Read a file that another node may just have written, or may replace during the read."""
    attempts = _READ_ATTEMPTS
    while True:
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.read()
        except OSError as error:
            attempts -= 1
            # On NFS, reading an open file fails with ESTALE once the file has been replaced.
            appeared = isinstance(error, FileNotFoundError) and exists(path)
            if not attempts or not (appeared or error.errno == errno.ESTALE):
                raise


def read_json(path: Path) -> Any:
    return json.loads(read_published(path))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)


def read_by_clip(path: Path) -> dict[str, dict[str, str]]:
    """The rows of a run's own captions or per-clip scores."""
    with path.open(encoding="utf-8", newline="") as file:
        return {row["file_name"]: row for row in csv.DictReader(file)}


def file_digest(path: Path, kind: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, kind).hexdigest()


def digest(content: object) -> str:
    """A short hash of canonical JSON, the same in every process and on every machine."""
    return hashlib.sha256(_CANONICAL.encode(content).encode()).hexdigest()[:20]
