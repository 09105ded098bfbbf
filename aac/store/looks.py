"""Which configurations have been tested against each other in a report, and at which seeds.

Whoever adds seeds until a star appears, or drops the rows that have none, has several chances of a
false star. So each report must know of the looks before it.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aac.config.errors import InputError
from aac.store.files import digest, read_json, write_json
from aac.store.layout import FORMAT, MARKER, runs_folder
from aac.store.manifest import Configuration, Manifest

#: What differs between the seeds of one configuration, among the inputs of its steps' keys.
_BY_SEED = ("seed", "proxy", "train")


class _Look(NamedTuple):
    #: How many looks had been recorded before it. Clocks differ between machines.
    place: int
    sweep: str
    plan: str
    seeds: list[int]
    #: Each configuration's name, by its identity.
    configurations: dict[str, str]


def record_look(root: Path, manifest: Manifest) -> None:
    """Record the configurations that have all their seeds, if there is a pair to test."""
    finished = {
        identity: each.name
        for each in manifest.configurations
        if all((run.steps(root)[2].folder / MARKER).exists() for run in each.runs)
        and (identity := _identity(root, each))
    }
    if len(manifest.seeds) < 2 or len(finished) < 2:
        return
    content = (manifest.name, manifest.plan, sorted(manifest.seeds), finished)
    path = _folder(root) / f"{digest(content)}.json"
    # A root that cannot be written gains no seeds either, and may still be reported.
    with suppress(OSError):
        if not path.exists():
            look = _Look(len(list(_folder(root).glob("*.json"))), *content)
            write_json(path, {"format": FORMAT, **look._asdict()})


def with_looks(root: Path, manifest: Manifest) -> Manifest:
    """The plan with its `earlier_looks` and `dropped`, as of its own first report."""
    looks = sorted(map(_read, _folder(root).glob("*.json")), key=lambda look: look[:3])
    own = (manifest.name, manifest.plan)
    before = looks[: next((n for n, look in enumerate(looks) if look[1:3] == own), None)]
    if not before or len(manifest.seeds) < 2:
        return manifest
    identities = {each.name: _identity(root, each) for each in manifest.configurations}
    ours, seeds = set(identities.values()), sorted(manifest.seeds)

    # Seeds count across the root, so that another name does not make a first look.
    earlier: list[list[int]] = []
    for look in (look for look in before if len(ours & look.configurations.keys()) > 1):
        if look.seeds == seeds:
            break
        if look.seeds not in earlier:
            earlier.append(look.seeds)
    dropped = {
        identity
        for look in before
        if look.sweep == manifest.name and identities[manifest.baseline] in look.configurations
        for identity, name in look.configurations.items()
        if identity not in ours and name not in identities
    }
    return replace(manifest, earlier_looks=earlier, dropped=len(dropped))


def _folder(root: Path) -> Path:
    return runs_folder(root) / "looks"


def _identity(root: Path, configuration: Configuration) -> str | None:
    """All that its captions depend on but the seed. None until one of its runs has captions."""
    for run in configuration.runs:
        train, decode, _ = run.steps(root)
        if (decoded := decode.record()) and (trained := train.record()):
            inputs = (record.inputs for record in (trained, decoded))
            return digest([{k: v for k, v in each.items() if k not in _BY_SEED} for each in inputs])
    return None


def _read(path: Path) -> _Look:
    try:
        content = read_json(path)
        return _Look(*(content[name] for name in _Look._fields))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). It records seeds that were reported, which later stars "
            "allow for. Restore it, or delete it to forget that look."
        ) from error
