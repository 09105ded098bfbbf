"""Download Clotho 2.1 and unpack it."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from aac.data.clotho import FOLDERS, MD5, archive_name, table_name, url_of
from aac.store.download import DownloadError, download, md5_fault


def fetch_clotho(
    folder: Path, progress: Callable[[str], Callable[[int, int], None]], say: Callable[[str], None]
) -> None:
    """A split's folder appears whole or not at all, and its archive is then removed."""
    import py7zr

    work = folder / ".download"
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        for split, name in FOLDERS.items():
            table, archive = table_name(split), archive_name(split)
            download(url_of(table), folder / table, md5_fault(MD5[table]), lambda *_: None)
            Path(folder / f"{table}.lock").unlink(missing_ok=True)
            if (folder / name).exists():
                continue
            download(url_of(archive), work / archive, md5_fault(MD5[archive]), progress(archive))
            say(f"{archive}: unpacking")
            shutil.rmtree(work / name, ignore_errors=True)
            with py7zr.SevenZipFile(work / archive) as packed:
                packed.extractall(work)
            if not (work / name).is_dir():
                raise DownloadError(f"{work / archive} has no folder {name}")
            (work / name).rename(folder / name)
            (work / archive).unlink()
