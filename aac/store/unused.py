"""What is stored under a root and no sweep refers to."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aac.config.fields import Value
from aac.store.drivers import drivers_folder
from aac.store.layout import runs_folder
from aac.store.lease import LEASE, owner_of
from aac.store.manifest import Manifest, sweeps_folder
from aac.store.study import Study, studies_folder

#: Whatever has another name was put there by the user.
_KEY, _TEMPORARY = re.compile(r"[0-9a-f]{20}"), re.compile(r"\.[0-9a-f]{32}\.tmp")
_INNER = {"train": "decode", "decode": "score"}


class Unused(NamedTuple):
    #: A stage, "clips", or "litter": what a killed process had half written.
    kind: str
    path: Path


def find_unused(root: Path, sweeps: Iterable[Manifest], studies: Iterable[Study]) -> list[Unused]:
    runs, wanted = runs_folder(root), {key for sweep in sweeps for key in _keys_of(sweep)}
    wanted |= {key for study in studies for key in _keys_of_search(study)}
    homes = [runs, sweeps_folder(root), *sorted(studies_folder(root).glob("*/"))]
    found = [each for home in homes for each in _litter(home)]
    found += [Unused("litter", path) for path in drivers_folder(root).glob("*") if _is_idle(path)]
    for kind in ("train", "proxy", "encode", "features", "clips"):
        found += _unused_in(runs, kind, wanted)
    return found


def bytes_of(path: Path) -> int:
    total = 0
    for each in (path, *(path.rglob("*") if path.is_dir() else ())):
        with suppress(FileNotFoundError):
            total += 0 if each.is_dir() else each.lstat().st_size
    return total


def _keys_of(sweep: Manifest) -> Iterator[str]:
    yield sweep.clips
    for keys in sweep.shared.values():
        yield from keys
    for configuration in sweep.configurations:
        for run in configuration.runs:
            yield from (run.train, run.decode, run.score)
        yield from _keys_of_start(configuration.settings.get("train.init"))


def _keys_of_search(study: Study) -> Iterator[str]:
    """A stopped trial's too: a larger budget may continue it."""
    for trial in study.trials:
        for keys in trial.keys.values():
            yield from keys
    searched = study.terms.space.get("train.init")
    for start in (study.terms.fixed.get("train.init"), *(searched.choices if searched else ())):
        yield from _keys_of_start(start)


def _keys_of_start(start: Value | None) -> Iterator[str]:
    if isinstance(start, str):
        yield from (Path(start).name, Path(start).expanduser().resolve().name)


def _unused_in(home: Path, kind: str, wanted: set[str]) -> Iterator[Unused]:
    yield from _litter(home / kind)
    for folder in sorted((home / kind).glob("*")):
        if not _KEY.fullmatch(folder.name) or folder.is_symlink() or not _is_idle(folder):
            continue
        if folder.name not in wanted:
            yield Unused(kind, folder)
            continue
        yield from (*_litter(folder), *_litter(folder / "work"))
        if (folder / LEASE).exists():
            yield Unused("litter", folder / LEASE)
        if kind in _INNER:
            yield from _unused_in(folder, _INNER[kind], wanted)


def _is_idle(folder: Path) -> bool:
    return not any(owner_of(lease.parent) for lease in folder.rglob(LEASE))


def _litter(folder: Path) -> list[Unused]:
    return [Unused("litter", path) for path in folder.glob(".*") if _TEMPORARY.fullmatch(path.name)]
