"""What a node sees of a sweep's root, corpus, weights and code, and how two such views differ."""

import ast
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from aac.common.errors import listed
from aac.common.files import digest, file_digest, read_published, write_text
from aac.common.machine import PACKAGE, provenance
from aac.common.shared_disk import exists
from aac.common.source import parse_without_docstrings
from aac.data.corpus import Clip
from aac.store.layout import runs_folder

# Every file's size is compared, and the content of a sample. The features stage checks the rest.
_SAMPLE_BYTES = 64 * 2**20
#: The packages of aac that a worker takes from its own node. It gets the rest from the driver.
_RUN_THERE = ("common", "config", "store", "execution")


@dataclass(frozen=True)
class Question:
    #: A new file under the root. A copy of the root does not have it.
    sign: Path
    files: Sequence[Path]
    sample: Sequence[Path]


@dataclass(frozen=True)
class View:
    #: What is wrong with the root, if anything.
    root: str
    #: A size or a digest for each of the question's files, and then its sample; None if unreadable.
    files: list[int | str | None]
    code: dict[str, str]
    packages: dict[str, str]


def ask(root: Path, clips: Iterable[Clip], weights: Iterable[Path]) -> Question:
    """The caller removes the `sign`."""
    audio = sorted({clip.path for clip in clips}, key=lambda path: digest(path.name))
    sample, size = [], 0
    for path in audio:
        if size < _SAMPLE_BYTES and isinstance(bytes_ := _size(path), int):
            sample.append(path)
            size += bytes_
    models = [f for path in weights for f in (sorted(path.glob("*.safetensors")) or [path])]
    write_text(sign := runs_folder(root) / f".{uuid.uuid4().hex}.tmp", "")
    return Question(sign, [*audio, *models], sample)


def look(question: Question) -> View:
    with ThreadPoolExecutor(16) as pool:
        files = [*pool.map(_size, question.files), *pool.map(_content, question.sample)]
    modules = [path for name in _RUN_THERE for path in sorted((PACKAGE / name).rglob("*.py"))]
    code = {
        path.relative_to(PACKAGE.parent).as_posix(): digest(
            ast.unparse(parse_without_docstrings(path))
        )
        for path in modules
    }
    return View(_root_trouble(question.sign), files, code, provenance()["packages"])


def differences(question: Question, ours: View, theirs: View, first: View) -> list[str]:
    """A sentence for each kind of difference, to follow the node's name.

    `first` is the driver's view as the sweep began. A node may have the code of then, since an
    edit to these packages during a sweep changes no result.
    """
    found = []
    if theirs.root:
        found.append(f"{theirs.root}. Put the root on a disk that all nodes share, at one path")
    paths = [*question.files, *question.sample]
    other = {
        str(path): seen
        for path, own, seen in zip(paths, ours.files, theirs.files, strict=True)
        if own != seen
    }
    remedy = "Give every node the same files at the same paths"
    if lacking := [path for path, seen in other.items() if seen is None]:
        found.append(f"cannot read {listed(lacking, 3)}. {remedy}")
    if changed := [path for path, seen in other.items() if seen is not None]:
        found.append(f"has different content in {listed(changed, 3)}. {remedy}")
    modules = sorted({name for name, _ in ours.code.items() ^ theirs.code.items()})
    if modules and theirs.code != first.code:
        found.append(
            f"has different code in {listed(modules, 3)}. Install the same version of aac-sweep on "
            "every node"
        )
    return found


def other_versions(ours: View, theirs: View) -> list[str]:
    """A build's suffix is no difference: a head may have torch for the CPU only."""
    return [
        f"{name} {version} (the driver has {own})"
        for name, version in theirs.packages.items()
        if (own := ours.packages.get(name, version)).partition("+")[0] != version.partition("+")[0]
    ]


def _root_trouble(sign: Path) -> str:
    root = sign.parents[1]
    try:
        read_published(sign)
        tempfile.TemporaryFile(dir=sign.parent).close()
    except FileNotFoundError:
        return f"does not see the driver's root at {root}"
    except OSError as error:
        return f"cannot use the root {root} ({error.strerror})"
    return ""


def _size(path: Path) -> int | str | None:
    try:
        if not exists(path):
            return None
        return "folder" if path.is_dir() else path.stat().st_size
    except OSError:
        return None


def _content(path: Path) -> str | None:
    try:
        return file_digest(path) if exists(path) else None
    except OSError:
        return None
