"""Garbage collection: what no plan holds, and the removal of the files that aac wrote there."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aac.config.fields import Value
from aac.config.registry import STAGES
from aac.store.ancestry import parents_in, parents_in_search
from aac.store.drivers import drivers_folder
from aac.store.layout import KEY, MARKER, TEMPORARY, runs_folder
from aac.store.lease import LEASE, owner_of
from aac.store.manifest import Manifest, sweeps_folder
from aac.store.steps import unchanged_outputs
from aac.store.study import Study, studies_folder

_ANYWHERE = rf"lease/.+ | (.+/)?{TEMPORARY.pattern}(/.+)?"
_OF_A_STEP = r"""step\.json | failure\.json | log\.txt | forced\.txt | (ready | work/parts-\w+)/.+
    | (work/)?checkpoint(\.earlier)?\.safetensors | work/(history|pause)\.json"""
#: By the kind of folder, what aac writes there. A step's outputs are named by its marker.
_OWN = {
    **dict.fromkeys(STAGES, _OF_A_STEP),
    "study": r"study\.json | changes\.jsonl | optuna\.log",
    "cancellations": rf"{KEY.pattern}\.json",
    "clips": r"(references|sources)\.json | sample_\d+\.mp3 | compared/\w+\.mp3",
    "litter": r".+",
}
_INNER_STEPS = re.compile(rf"(({'|'.join(STAGES)})/{KEY.pattern}/)*")


class Unused(NamedTuple):
    #: A stage, "clips", or "litter": what a killed process had half written.
    kind: str
    path: Path

    @property
    def is_result(self) -> bool:
        """Whether it is a finished part of a run. The rest is computed again where it is needed."""
        is_own = self.kind in STAGES and not STAGES[self.kind].shared
        return is_own and any(self.path.rglob(MARKER))


def find_unused(root: Path, plans: Iterable[Manifest], studies: Iterable[Study]) -> list[Unused]:
    plans, studies, runs = list(plans), list(studies), runs_folder(root)
    wanted = {key for plan in plans for key, _ in holdings(plan)}
    wanted |= {key for study in studies for key, _ in search_holdings(study)}
    wanted |= set(_starting_points(plans, studies))
    homes = [runs, sweeps_folder(root), *sorted(studies_folder(root).glob("*/"))]
    found = [each for home in homes for each in _litter(home)]
    found += [Unused("litter", path) for path in drivers_folder(root).glob("*") if _is_idle(path)]
    for kind in [*_stages_inside("")[::-1], "clips"]:
        found += _unused_in(runs, kind, wanted)
    return found


def holdings(plan: Manifest) -> Iterator[tuple[str, str]]:
    """Each key that a plan holds, with its name and seed if it is one run's or a parent's."""
    clips = [plan.clips, *(test_set.clips for test_set in plan.test_sets)]
    for keys in (filter(None, clips), *plan.shared.values()):
        yield from ((key, "") for key in keys)
    for configuration in plan.configurations:
        for run in configuration.runs:
            for key in (run.train, run.decode, run.score, *(Path(at).name for at in run.others)):
                yield key, f"{configuration.name} seed {run.seed}"
        if ensemble := configuration.ensemble:
            own = (ensemble.decode, ensemble.score, *(Path(at).name for at in ensemble.others))
            yield from ((key, f"{configuration.name} ensemble") for key in own)
    yield from ((key, parent.label) for key, parent in parents_in(plan).items())


def search_holdings(study: Study) -> Iterator[tuple[str, str]]:
    """The keys that a search holds, including stopped trials', which a larger budget may resume."""
    for trial in study.trials:
        yield trial.keys["train"][0], f"{trial.label} {trial.name} seed {study.terms.seed}"
    yield from ((key, parent.label) for key, parent in parents_in_search(study).items())
    for trial in study.trials:
        yield from (
            (key, "") for stage, own in trial.keys.items() if stage != "train" for key in own
        )


def _starting_points(plans: Iterable[Manifest], studies: Iterable[Study]) -> Iterator[str]:
    starts: list[Value | None] = [
        settings.get("train.init")
        for plan in plans
        for each in plan.configurations
        for settings in (each.settings, *(parent.settings for parent in each.parents))
    ]
    for study in studies:
        searched = study.terms.space.get("train.init")
        starts += [study.terms.fixed.get("train.init"), *(searched.choices if searched else ())]
        starts += [own.get("train.init") for t in study.trials for own in t.parents.values()]
    for start in {start for start in starts if isinstance(start, str)}:
        yield from (Path(start).name, Path(start).expanduser().resolve().name)


def _unused_in(home: Path, kind: str, wanted: set[str]) -> Iterator[Unused]:
    yield from _litter(home / kind)
    for folder in sorted((home / kind).glob("*")):
        if not KEY.fullmatch(folder.name) or not _is_idle(folder):
            continue
        if folder.name not in wanted:
            yield Unused(kind, folder)
            continue
        yield from (*_litter(folder), *_litter(folder / "work"))
        if (folder / LEASE).exists():
            yield Unused("litter", folder / LEASE)
        for inner in _stages_inside(kind):
            yield from _unused_in(folder, inner, wanted)


def _stages_inside(outer: str) -> list[str]:
    return [name for name, stage in STAGES.items() if stage.inside == outer]


def _is_idle(folder: Path) -> bool:
    return not any(owner_of(lease.parent) for lease in folder.rglob(LEASE))


def _litter(folder: Path) -> list[Unused]:
    return [Unused("litter", path) for path in folder.glob(".*") if TEMPORARY.fullmatch(path.name)]


class Contents(NamedTuple):
    #: In the order of their removal: a step's marker after the outputs that it names.
    own: list[Path]
    #: The user's files, and outputs that were edited.
    others: list[Path]

    @property
    def size(self) -> int:
        return sum(map(_size, self.own))


class Removed(NamedTuple):
    freed: int
    #: Why it stopped, if it did.
    error: OSError | None = None


def link_above(path: Path, home: Path) -> Path | None:
    """The symbolic link, if any, through which `path` lies outside `home`."""
    inside = path.relative_to(home)
    return next(
        (home / p for p in [*inside.parents[-2::-1], inside] if (home / p).is_symlink()), None
    )


def contents_of(path: Path, kind: str) -> Contents:
    """Links are never followed."""
    if not path.is_dir():
        return Contents([path], [])
    files = list(_files_under(path))
    outputs = {f for marker in files if marker.name == MARKER for f in unchanged_outputs(marker)}

    pattern = re.compile(f"{_ANYWHERE} | {_OWN[kind]}", re.VERBOSE)

    def is_own(file: Path) -> bool:
        name = file.relative_to(path).as_posix()
        inner = _INNER_STEPS.match(name)
        return file in outputs or bool(inner and pattern.fullmatch(name, inner.end()))

    own = sorted(filter(is_own, files), key=lambda file: (file.name == MARKER, -len(file.parts)))
    return Contents(own, sorted(set(files) - set(own)))


def remove(path: Path, contents: Contents) -> Removed:
    """Nothing is removed unless all of it may be, since part of a run is of no use."""
    folders = {file.parent for file in contents.own}
    if closed := next((f for f in sorted(folders) if not os.access(f, os.W_OK | os.X_OK)), None):
        return Removed(0, PermissionError(0, "no permission to write there", str(closed)))
    freed = 0
    for file in contents.own:
        size = _size(file)
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            return Removed(freed, error)
        freed += size
    for folder, _, _ in os.walk(path, topdown=False):
        with suppress(OSError):  # it still holds a file of the user's
            Path(folder).rmdir()
    return Removed(freed)


def _files_under(top: Path) -> Iterator[Path]:
    """A folder that cannot be listed, or that is a link, counts as a file."""
    try:
        entries = list(top.iterdir())
    except OSError:
        yield top
        return
    for entry in entries:
        yield from _files_under(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _size(file: Path) -> int:
    """What removing it frees: nothing, while it has another name."""
    try:
        status = file.lstat()
    except OSError:
        return 0
    return status.st_size if status.st_nlink == 1 else 0
