"""Which configurations have been reported together, at which seeds, and which seeds had failed.

Whoever adds seeds until a star appears, or drops the rows or the seeds that are in the way, has
several chances of a false star. So each report must know of the looks before it. A look is
at one test set: each block of a report has its own.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, NamedTuple

from aac.common.errors import InputError
from aac.common.files import digest, read_json, write_json
from aac.common.shared_disk import exists, refresh
from aac.store.blocks import by_test_set
from aac.store.cancellations import cancelled_and_dropped
from aac.store.layout import FORMAT, MARKER, runs_folder
from aac.store.manifest import Configuration, Manifest, Run
from aac.store.steps import BY_SEED, Step


class _Design(NamedTuple):
    """The seeds of a look. All the stages of a sweep are one look, at all that it can get."""

    seeds: tuple[int, ...]
    stages: tuple[int, ...]


class _Look(NamedTuple):
    """The mappings are by a configuration's identity, which is the same in every sweep."""

    #: How many looks had been recorded before it. Clocks differ between machines.
    place: int
    #: The names and the plans of the sweeps in its table.
    sweeps: list[str]
    plans: list[str]
    #: The `name`, the `seeds` and any `stages` of each configuration that could be tested.
    tested: dict[str, dict[str, Any]]
    failed: dict[str, list[dict[str, Any]]]


def record_look(root: Path, manifests: Sequence[Manifest]) -> None:
    """Record each block of these plans' table that has a pair to test or a seed that failed."""
    for blocks in by_test_set(manifest.blocks for manifest in manifests):
        _record(root, blocks)


def _record(root: Path, manifests: Sequence[Manifest]) -> None:
    tested, failed = {}, {}
    for each, (seeds, stages) in _designs(manifests):
        lacking = [run for run in each.runs if not exists(run.steps(root)[2].folder / MARKER)]
        if len(each.runs) < 2 or not (identity := _identity(root, each)):
            continue
        # A sweep says what it decides from its first stage on.
        if not any(run in lacking for run in (each.runs[: stages[0]] if stages else each.runs)):
            tested[identity] = {"name": each.name, "seeds": seeds}
            tested[identity] |= {"stages": stages} if stages else {}
        if lost := [run for run in lacking if any(step.failure() for step in run.steps(root))]:
            failed[identity] = list(map(asdict, lost))
    if len(tested) < 2 and not failed:
        return
    content = (*_table(manifests), tested, failed)
    path = _folder(root) / f"{digest(content)}.json"
    # A root that cannot be written gains no seeds either, and may still be reported.
    with suppress(OSError):
        if not exists(path):
            look = _Look(len(_files(root)), *content)
            write_json(path, {"format": FORMAT, **look._asdict()})


def with_looks(root: Path, manifest: Manifest) -> Manifest:
    """The plan with the `earlier_looks`, `dropped` and `lost_seeds` of each of its blocks.

    With several blocks, its own `earlier_looks` are those of the block that has the most.
    """
    if len(manifest.seeds) < 2:
        return manifest
    found = [_past(root, block) for block in manifest.blocks]
    if not manifest.test_sets:
        return replace(manifest, **found[0])
    test_sets = [replace(each, **own) for each, own in zip(manifest.test_sets, found, strict=True)]
    most = max((each.earlier_looks for each in test_sets), key=len)
    return replace(manifest, test_sets=test_sets, earlier_looks=most)


def _past(root: Path, manifest: Manifest) -> dict[str, Any]:
    """The `earlier_looks`, `dropped` and `lost_seeds` of one block."""
    cancelled = cancelled_and_dropped(root, manifest)
    if not (before := _looks_before(root, [manifest])):
        return {"dropped": len(cancelled)} if cancelled else {}
    identities = {each.name: _identity(root, each) or "" for each in manifest.configurations}
    ours = {identities[each.name]: design for each, design in _designs([manifest])}
    dropped = {
        identity
        for look in before
        if look.sweeps == [manifest.name] and identities[manifest.baseline] in look.tested
        for identity, row in look.tested.items()
        if identity not in ours and row["name"] not in identities and row["name"] not in cancelled
    } | cancelled
    lost = {
        name: sorted(seeds)
        for name, identity in identities.items()
        if (seeds := _still_failed(root, before, identity) - set(manifest.seeds))
    }
    earlier = _earlier_seeds(before, ours)
    return {"earlier_looks": earlier, "dropped": len(dropped), "lost_seeds": lost}


def earlier_looks(root: Path, manifests: Sequence[Manifest]) -> list[list[int]]:
    """The same as a plan's, for several plans' blocks on one test set."""
    ours = {_identity(root, each) or "": design for each, design in _designs(manifests)}
    return _earlier_seeds(_looks_before(root, manifests), ours)


def _looks_before(root: Path, manifests: Sequence[Manifest]) -> list[_Look]:
    """The looks before this table's first one, so that reporting it again changes nothing."""
    looks = sorted(map(_read, _files(root)), key=lambda look: look[:3])
    own = _table(manifests)
    return looks[: next((n for n, look in enumerate(looks) if look[1:3] == own), None)]


def _earlier_seeds(looks: Sequence[_Look], ours: Mapping[str, _Design]) -> list[list[int]]:
    """The other seeds at which a pair was tested before these, for the pair that has the most."""

    def history(identity: str) -> tuple[_Design, ...]:
        rows = (look.tested.get(identity, {}) for look in looks)
        seen = (_Design(*(tuple(row.get(name, ())) for name in _Design._fields)) for row in rows)
        return (*seen, ours[identity])

    # Thousands of configurations have only a few different histories.
    histories = Counter(map(history, ours))
    most: list[tuple[_Design, _Design]] = []
    for a, b in combinations_with_replacement(histories, 2):
        if a != b or histories[a] > 1:
            both = ((x, y) for x, y in zip(a, b, strict=True) if x.seeds and y.seeds)
            pairs = list(dict.fromkeys(both))
            most = max(most, pairs[: pairs.index((a[-1], b[-1]))], key=len)
    return [sorted({*a.seeds, *b.seeds}) for a, b in most]


def _still_failed(root: Path, looks: Sequence[_Look], identity: str) -> set[int]:
    runs = (Run(**run) for look in looks for run in look.failed.get(identity, ()))
    return {run.seed for run in runs if not run.steps(root)[1].record()}


def _table(manifests: Sequence[Manifest]) -> tuple[list[str], list[str]]:
    return [each.name for each in manifests], [each.plan for each in manifests]


def _designs(manifests: Sequence[Manifest]) -> Iterator[tuple[Configuration, _Design]]:
    for manifest in manifests:
        stages = tuple(manifest.staging.stages) if manifest.staging else ()
        design = _Design(tuple(sorted(manifest.seeds)), stages)
        yield from ((each, design) for each in manifest.configurations)


def _files(root: Path) -> list[Path]:
    return [path for path in refresh(_folder(root)) if path.suffix == ".json"]


def _folder(root: Path) -> Path:
    return runs_folder(root) / "looks"


def _identity(root: Path, configuration: Configuration) -> str | None:
    """All that its captions depend on but the seed. None until one of its runs has captions."""
    for run in configuration.runs:
        train, decode, _ = run.steps(root)
        if (decoded := decode.record()) and (trained := train.record()):
            # Without its parents' own inputs, a chain would be the row that trains from scratch.
            parents = (Step.stored("train", root, key).record() for key in run.parents)
            inputs = (record.inputs if record else {} for record in (trained, decoded, *parents))
            return digest([{k: v for k, v in each.items() if k not in BY_SEED} for each in inputs])
    return None


def _read(path: Path) -> _Look:
    try:
        content = read_json(path)
        return _Look(*(content[name] for name in _Look._fields))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). It records which seeds were reported, so that later "
            "significance tests can correct for that. Restore it, or delete it to forget that "
            "look."
        ) from error
