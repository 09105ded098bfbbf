"""The runs that caption together as an ensemble."""

from collections.abc import Sequence
from pathlib import Path

from aac.common.errors import InputError, and_list
from aac.inference.stored_run import Named, StoredRun, open_run
from aac.store.manifest import readable_manifests


def seeds_beside(folder: Path) -> list[Path]:
    """The runs of every seed of this run's configuration, as its root's current plans have them."""
    folder = folder.resolve()
    root, found = folder.parent.parent.parent, dict[tuple[str, ...], str]()
    for plan in (plan for plan in readable_manifests(root) if not plan.replaced):
        for each in plan.configurations:
            keys = tuple(run.train for run in sorted(each.runs, key=lambda run: run.seed))
            if folder.name in keys and keys[1:]:
                found[keys] = plan.name
    instead = "Name each other run with --with RUN_DIR."
    if not found:
        raise InputError(f"No sweep under {root} has other seeds of {folder.name}. {instead}")
    if len(found) > 1:
        sweeps = and_list(list(found.values()))
        raise InputError(f"The sweeps {sweeps} have this run with different seeds. {instead}")
    return [folder.with_name(key) for key in next(iter(found))]


def open_members(folders: Sequence[Path], base_model: Named | None) -> list[StoredRun]:
    """Load an ensemble's runs, which must share a front end and a vocabulary."""
    if not folders:
        raise InputError("No run was named. Name a run_dir of runs.csv, or a list of them.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise InputError("A run is named twice, and would count double. Name each once.")
    first, *others = runs = [open_run(folder, base_model=base_model) for folder in folders]
    for folder, run in zip(folders[1:], others, strict=True):
        words, its = (each.vocabulary for each in (first, run))
        same = {
            "vocabulary": (its.tokens, its.special) == (words.tokens, words.special),
            "front end": run.frontend == first.frontend,
        }
        if other := [what for what, equal in same.items() if not equal]:
            raise InputError(
                f"{folder} has a different {' and '.join(other)} from {folders[0]}, so they cannot "
                "be ensembled. Name runs of the same configuration with different seeds."
            )
    return runs
