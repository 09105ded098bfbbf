"""`aac init`: a working folder with the shipped sweep files and cluster recipes."""

import argparse
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aac.common.errors import InputError, count, listed
from aac.common.files import file_digest, replacing
from aac.common.machine import PACKAGE

#: Every version of every shipped file, as `sha256sum` lists it. Lines are only ever appended.
SHIPPED_VERSIONS = Path(__file__).with_name("shipped.sha256")

_SHIPPED = ("sweeps", "cluster", ".rayignore")
#: The entry points that the first release's `cluster/` files named, and their replacements.
_MOVED = {
    "aac.sweep.head": "aac head",
    "aac.sweep.slurm.job": "aac slurm",
    "aac.sweep.isolation.start_among_machines": "aac.ray_start_hook",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = (
        "the folder, which is created if needed. Files from an earlier release are updated, "
        "unless you have edited them"
    )
    parser.add_argument("folder", metavar="DIR", help=text)


def run(flags: argparse.Namespace) -> int:
    if not flags.folder:
        raise InputError("DIR is empty. Name the folder to make, or `.` for this one.")
    folder, written, updated, kept = Path(flags.folder).expanduser(), 0, [], []
    shipped, versions = shipped_files(), SHIPPED_VERSIONS.read_text().splitlines()
    try:
        for name, content in shipped.items():
            path = folder / name
            if not os.path.lexists(path):
                _write(path, content)
                written += 1
            elif path.is_file() and path.read_bytes() == content:
                continue
            elif (
                path.is_symlink() or path.is_dir() or f"{file_digest(path)}  {name}" not in versions
            ):
                kept.append(name)
            else:
                _write(path, content)
                updated.append(name)
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Name another folder."
        ) from error
    print(f"Wrote {count(written, 'new file')} to {folder}.")
    if updated:
        print(f"Updated these unedited files of an earlier release: {listed(updated, 50)}.")
    if kept:
        print(f"Kept these files, which you have edited or linked: {listed(kept, 50)}.")
    for advice in _moved_names(folder):
        print(f"warning: {advice}")
    print(f"Next:\n  cd {shlex.quote(str(folder))}\n  python sweeps/grid_m_lambda.py")
    return 0


def shipped_files() -> dict[str, bytes]:
    """By relative path: from the wheel's copy, or else from the checkout that holds the package."""
    home = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
    if absent := [name for name in _SHIPPED if not (home / name).exists()]:
        raise InputError(f"This installation lacks {listed(absent)}. Install aac-sweep again.")
    return {name: path.read_bytes() for name, path in _files_in(home).items()}


def _files_in(home: Path) -> dict[str, Path]:
    paths = sorted(path for name in _SHIPPED for path in (home / name, *(home / name).rglob("*")))
    files = [path for path in paths if path.is_file() and path.parent.name != "__pycache__"]
    return {path.relative_to(home).as_posix(): path for path in files}


def _moved_names(folder: Path) -> Iterator[str]:
    """What to replace in the user's files, including their own copies under other names."""
    for name, path in _files_in(folder).items():
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
            for number, line in enumerate(file.read(2**20).split("\n"), start=1):
                for old in re.findall(r"\baac\.sweep(?:\.\w+)+", line):
                    fix = f"Replace it with `{_MOVED[old]}`" if old in _MOVED else "See docs/api.md"
                    yield f"{name}, line {number}: `{old}` no longer exists. {fix}."


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
        mode = (path if path.exists() else temporary).stat().st_mode
        # Whoever may read a script may run it.
        temporary.chmod(mode | (mode & 0o444) >> 2 if content.startswith(b"#!") else mode)
