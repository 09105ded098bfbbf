"""Download a file once: checksummed, resumable, and safe when many processes want it."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from aac.config.errors import InputError

_ATTEMPTS = 4
_PATIENCE = 60


class DownloadError(Exception):
    """The network or the server failed. What has arrived is kept for the next attempt."""


def download(url: str, path: Path, md5: str, on_progress: Callable[[int, int], None]) -> bool:
    """Make `path` the file with that MD5, and say whether it had to be downloaded.

    `on_progress` gets the bytes so far and the total, which is 0 where the server gives none.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.part")
    with FileLock(f"{path}.lock"):
        if path.exists():
            if _md5(path) != md5:
                raise InputError(f"{path} is not the published file. Move it away and try again.")
            return False
        trouble = ""
        for _ in range(_ATTEMPTS):
            resumed = partial.exists()
            try:
                _receive(url, partial, on_progress)
            except (OSError, http.client.HTTPException) as error:
                trouble = str(error)
                if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                    break
                continue
            if (found := _md5(partial)) == md5:
                partial.replace(path)
                return True
            partial.unlink()
            trouble = f"its MD5 is {found}, not {md5}"
            if not resumed:  # a whole download that is wrong would be wrong again
                break
    raise DownloadError(f"{path.name} could not be downloaded: {trouble}")


def _receive(url: str, partial: Path, on_progress: Callable[[int, int], None]) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        answer = urllib.request.urlopen(request, timeout=_PATIENCE)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is nothing beyond what has arrived
        raise
    continues = answer.status == http.HTTPStatus.PARTIAL_CONTENT
    with answer, partial.open("ab" if continues else "wb") as file:
        length = answer.headers.get("Content-Length")
        total = file.tell() + int(length) if length else 0
        while chunk := answer.read1(1 << 20):
            file.write(chunk)
            on_progress(file.tell(), total)
        if file.tell() < total:
            raise ConnectionError("the connection ended early")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
