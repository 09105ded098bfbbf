"""`aac clean`: list what no sweep refers to, ask, and remove it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from aac.config.arguments import add_root_flag
from aac.config.defaults import choose_root
from aac.config.errors import InputError, listed
from aac.config.meter import size
from aac.store.drivers import drivers_of
from aac.store.files import discard
from aac.store.layout import MARKER
from aac.store.manifest import load_manifests, stored_sweeps
from aac.store.study import load_study, stored_studies, studies_folder
from aac.store.unused import Unused, bytes_of, find_unused

_WHAT = {
    "sweep": "a sweep's plan",
    "study": "a search's trials",
    "train": "a trained run",
    "decode": "captions",
    "score": "scores",
    "proxy": "a proxy space",
    "encode": "an encoder's stored outputs",
    "features": "features",
    "clips": "a report's sample clips",
    "litter": "left by a killed process",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_root_flag(parser)
    parser.add_argument(
        "--forget",
        metavar="NAME",
        action="append",
        default=[],
        help="also remove this sweep, with the runs that no other shares; repeatable",
    )
    parser.add_argument("--yes", action="store_true", help="do not ask")


def run(flags: argparse.Namespace) -> int:
    root = choose_root(flags.root)
    shown = {each: bytes_of(each.path) for each in _removable(root, flags.forget)}
    if not shown:
        print(f"Nothing to remove under {root}.")
        return 0
    print(f"No sweep{' that stays' * bool(flags.forget)} refers to these, under {root}:")
    for each, count in shown.items():
        print(f"  {size(count):>7}  {each.path.relative_to(root)}  ({_describe(each)})")
    if not (flags.yes or _agrees(f"Remove them for good, and free {size(sum(shown.values()))}?")):
        print("Nothing was removed.")
        return 0
    # The answer may have been long in coming.
    agreed = [each for each in _removable(root, flags.forget) if each in shown]
    for each in agreed:
        discard(each.path) if each.path.is_dir() else each.path.unlink(missing_ok=True)
    print(f"Freed {size(sum(shown[each] for each in agreed))}.")
    return 0


def _removable(root: Path, forget: Sequence[str]) -> list[Unused]:
    stored = stored_sweeps(root, forget)
    if running := [f"{owner.notes['sweep']} ({owner})" for owner in drivers_of(root)]:
        raise InputError(
            f"A sweep is running under {root}: {listed(running)}. Stop it or let it end, and "
            "then clean."
        )
    staying = [name for name in stored if name not in forget]
    sweeps = load_manifests(root, staying) if staying else []
    # A study outlives its plan, which a grid of the same name replaces.
    searches = stored_studies(root)
    studies = filter(None, (load_study(root, name) for name in searches if name not in forget))
    return [
        *(Unused("sweep", stored[name]) for name in set(forget)),
        *(Unused("study", studies_folder(root) / name) for name in searches if name in forget),
        *find_unused(root, sweeps, studies),
    ]


def _describe(each: Unused) -> str:
    begun = each.kind == "train" and not (each.path / MARKER).exists()
    return "an unfinished run" if begun else _WHAT[each.kind]


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print("\nThere was no answer; --yes gives one.")
        return False
