"""Digests of users' files, remembered so that planning does not read a corpus twice."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from aac.config.runtime import cache_folder
from aac.store.files import digest, file_digest, read_json, write_json


def cached_digests(paths: Sequence[Path]) -> list[str]:
    """The SHA-256 of each file. The cache is only a shortcut: it may be absent or read-only."""
    cache = cache_folder() / "digests" / f"{digest(sorted({str(p.parent) for p in paths}))}.json"
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = read_json(cache)
    stamps = [_stamp(path) for path in paths]
    new = {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}
    if new:
        with ThreadPoolExecutor(4) as pool:
            known |= zip(new, pool.map(file_digest, new.values()), strict=True)
        with suppress(OSError):
            write_json(cache, {stamp: known[stamp] for stamp in stamps})
    return [known[stamp] for stamp in stamps]


def _stamp(path: Path) -> str:
    # The change time moves even when a tool puts the modification time back.
    status = path.stat()
    return f"{path}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
