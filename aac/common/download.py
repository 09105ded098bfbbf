"""Download a file once: checksummed, resumable, and safe when many processes want it."""

import functools
import hashlib
import http.client
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from aac import __version__
from aac.common.errors import InputError
from aac.common.progress import Meter
from aac.common.rate_limits import RETRY_STATUSES, Backoff, GaveUpWaiting, ServerBusy

#: Zenodo refuses the default User-Agent of some libraries.
PROGRAM = "aac-sweep"
_ATTEMPTS = 4
_TIMEOUT_SECONDS = 60


class DownloadError(Exception):
    """The network or the server failed. What has arrived is kept for the next attempt."""


#: A check of a file. It returns what is wrong with it, or None.
Fault = Callable[[Path], str | None]


def download(url: str, path: Path, fault: Fault) -> bool:
    """Make `path` a file that passes the check. Returns whether it had to be downloaded."""
    if not url.startswith(("https://", "http://", "file://")):
        raise InputError(f"{url} is not a URL. Begin it with https:// or http://.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.part")
    with FileLock(f"{path}.lock"):
        if path.exists():
            if fault(path):
                raise InputError(f"{path} is not the published file. Move it away and try again.")
            return False
        cause, backoff = "", Backoff(path.name)
        for _ in range(_ATTEMPTS):
            resumed = partial.exists()
            try:
                _receive(url, partial, Meter(path.name, unit="B"), backoff)
            except GaveUpWaiting as error:
                cause = str(error)
                break
            except (OSError, http.client.HTTPException) as error:
                cause = str(error)
                if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                    break
                continue
            if not (found := fault(partial)):
                partial.replace(path)
                return True
            partial.unlink()
            cause = found
            if not resumed:  # a whole download that is wrong would be wrong again
                break
    raise DownloadError(f"{path.name} could not be downloaded: {cause}")


def _open(url: str, start: int, backoff: Backoff) -> Any:
    """The response from byte `start` on. urllib sends these headers to each redirect too."""
    headers = {"User-Agent": f"{PROGRAM}/{__version__}"}
    if start:
        headers["Range"] = f"bytes={start}-"
    while True:
        try:
            request = urllib.request.Request(url, headers=headers)
            return urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
        except urllib.error.HTTPError as error:
            if error.code not in RETRY_STATUSES:
                raise
            error.close()
            backoff.wait(ServerBusy(urlsplit(error.url).hostname, error.code, error.headers.get))


def _receive(url: str, partial: Path, on_progress: Meter, backoff: Backoff) -> None:
    try:
        response = _open(url, partial.stat().st_size if partial.exists() else 0, backoff)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is nothing beyond what has arrived
        raise
    continues = response.status == http.HTTPStatus.PARTIAL_CONTENT
    with response, partial.open("ab" if continues else "wb") as file:
        length = response.headers.get("Content-Length")
        total = file.tell() + int(length) if length else 0
        while chunk := response.read1(1 << 20):
            file.write(chunk)
            on_progress(file.tell(), total)
        if file.tell() < total:
            raise ConnectionError("the connection ended early")


def _checksum_fault(title: str, expected: str) -> Fault:
    def fault(path: Path) -> str | None:
        algorithm = hashlib.new(title.replace("-", "").lower(), usedforsecurity=False)
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: algorithm).hexdigest()
        return None if found == expected else f"its {title} is {found}, not {expected}"

    return fault


sha256_fault = functools.partial(_checksum_fault, "SHA-256")
md5_fault = functools.partial(_checksum_fault, "MD5")


def fetch_jar(coordinates: str, path: Path, fault: Fault) -> None:
    """Make `path` the jar at GROUP:ARTIFACT:VERSION:jar[:CLASSIFIER], if it passes the check."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # In an empty folder Maven finds no project of the user's, and the jar can be renamed.
    with tempfile.TemporaryDirectory(prefix=".maven-", dir=path.parent) as folder:
        command = ["mvn", "--batch-mode", "--quiet", "dependency:copy"]
        command += [f"-Dartifact={coordinates}", f"-DoutputDirectory={folder}"]
        done = subprocess.run(command, cwd=folder, input="", capture_output=True, errors="replace")
        jars = list(Path(folder).glob("*.jar"))
        if done.returncode or len(jars) != 1:
            cause = _cause(f"{done.stdout}\n{done.stderr}")
            raise DownloadError(f"Maven could not download {coordinates}: {cause}")
        if found := fault(jars[0]):
            raise DownloadError(
                f"Maven's {coordinates} is not the published file: {found}. Remove it from Maven's "
                "local repository, which is usually ~/.m2/repository"
            )
        jars[0].replace(path)


def _cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line.partition("[ERROR]")[2].strip() for line in lines if "[ERROR]" in line]
    return next(filter(None, [*errors, *lines]), "it printed nothing")[:600].rstrip(".")
