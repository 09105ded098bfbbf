"""`aac clean`: list what no plan needs, ask, and remove it. Finished runs go only by name."""

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aac.common.arguments import add_root_flag
from aac.common.errors import InputError, listed
from aac.common.progress import size
from aac.common.shared_disk import refresh_tree
from aac.config.experiment import SHORT_KEYS
from aac.config.fields import show
from aac.config.flags import choose_root
from aac.config.registry import STAGES
from aac.store.cancellations import cancellation_files, cancellations_folder
from aac.store.drivers import drivers_of
from aac.store.layout import check_root, runs_folder
from aac.store.manifest import (
    Manifest,
    earlier_plans,
    load_manifests,
    plan_files,
    stored_label,
    stored_manifest,
    stored_sweeps,
    sweep_files,
)
from aac.store.removal import (
    Contents,
    Unused,
    contents_of,
    find_unused,
    holdings,
    link_above,
    remove,
    search_holdings,
)
from aac.store.steps import Step
from aac.store.study import DamagedStudy, load_study, stored_studies, studies_folder

_WHAT = {
    **{name: stage.noun for name, stage in STAGES.items()},
    "clips": "a report's sample clips",
    "litter": "left by a killed process",
}


class Choice(NamedTuple):
    #: This mapping and the next two give a description of each entry.
    removable: dict[Unused, str]
    #: The files of the forgotten plans and searches, which go once their runs have.
    records: dict[Unused, str]
    #: Finished work that no plan holds and the user has not named.
    unplanned: dict[Unused, str]
    #: The links behind which nothing is touched.
    links: list[Path]
    staying: list[Manifest]


def choose(root: Path, forget: Sequence[str], unplanned: bool) -> Choice:
    refresh_tree(runs_folder(root))  # a run that has just finished must not look unfinished
    gone = _forgotten(root, forget)
    if running := [f"{owner.notes['sweep']} ({owner})" for owner in drivers_of(root)]:
        raise InputError(
            f"A sweep is running under {root}: {listed(running)}. Stop it or let it end, and "
            "then clean."
        )
    files = plan_files(root)
    labels = [label for label in files if label not in gone]
    staying = load_manifests(root, labels) if labels else []
    # A study outlives its plan, which a grid of the same name displaces.
    ended = {label.partition("@")[0] for label in gone} - {plan.name for plan in staying}
    searches = stored_studies(root)
    studies = filter(None, (load_study(root, name) for name in searches if name not in ended))
    unused = find_unused(root, staying, studies)

    records = {Unused("plan", files[label]): f"the plan {label}" for label in sorted(gone)}
    for name in sorted(ended.intersection(searches)):
        records[Unused("study", studies_folder(root) / name)] = f"the search {name}"
    for name in (name for name in sorted(ended) if cancellation_files(root, name)):
        folder = cancellations_folder(root, name)
        records[Unused("cancellations", folder)] = f"the cancellations of {name}"
    named = _holders(root, sorted(gone), sorted(ended))
    holders = _holders(root, labels, searches) | named
    choice, links = Choice({}, {}, {}, [], staying), set()
    for each in [*unused, *records]:
        if link := link_above(each.path, runs_folder(root)):
            links.add(link)
        elif each in records:
            choice.records[each] = records[each]
        else:
            may_go = unplanned or each.path.name in named or not each.is_result
            (choice.removable if may_go else choice.unplanned)[each] = _describe(each, holders)
    return choice._replace(links=sorted(links))


def _forgotten(root: Path, names: Sequence[str]) -> set[str]:
    """A sweep's name stands for all its plans."""
    gone = set()
    for name in names:
        gone.add(stored_label(root, name))
        gone |= {label for label in plan_files(root) if label.partition("@")[0] == name}
    return gone


def _holders(root: Path, plans: Sequence[str], searches: Sequence[str]) -> dict[str, str]:
    """By key: the sweep, configuration and seed that hold it. What is damaged holds nothing."""
    holders: dict[str, str] = {}
    for label in plans:
        for key, run in holdings(plan) if (plan := stored_manifest(root, label)) else ():
            holders.setdefault(key, f"{label}: {run}" if run else label)
    for name in searches:
        try:
            study = load_study(root, name)
        except DamagedStudy:
            continue
        for key, run in search_holdings(study) if study else ():
            holders.setdefault(key, f"{name}: {run}" if run else name)
    return holders


def _describe(each: Unused, holders: Mapping[str, str]) -> str:
    what = "an unfinished run" if each.kind == "train" and not each.is_result else _WHAT[each.kind]
    folders = [each.path, *each.path.parents]
    if holder := next((holders[f.name] for f in folders if f.name in holders), None):
        return f"{what}, of {holder}"
    if each.kind == "train" and (record := Step("train", each.path).record()):
        settings = record.inputs["settings"]
        short = [f"{key}={show(settings[at])}" for key, at in SHORT_KEYS.items() if at in settings]
        return f"{what}, of no sweep: {','.join(short)} seed {record.inputs['seed']}"
    return f"{what}, of no sweep"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_root_flag(parser)
    parser.add_argument(
        "--forget",
        metavar="NAME",
        action="append",
        default=[],
        help="also remove this sweep, or the single plan NAME@ID, and the runs that no other "
        "plan uses; repeatable",
    )
    parser.add_argument(
        "--unplanned", action="store_true", help="also remove finished runs that belong to no plan"
    )
    parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")


def run(flags: argparse.Namespace) -> int:
    """1 if something could not be removed."""
    root = choose_root(flags.root)
    check_root(root)
    if not flags.unplanned:
        stored_sweeps(root)
    choice = choose(root, flags.forget, flags.unplanned)
    described = choice.removable | choice.records
    shown = _contents(described)
    print(f"To remove, under {root}:" if shown else f"Nothing to remove under {root}.")
    for line in [*_listing(root, shown, described), *_what_stays(root, choice)]:
        print(line)
    if not shown:
        return 0
    total = size(sum(contents.size for contents in shown.values()))
    if not (flags.yes or _agrees(f"Remove them permanently, and free {total}?")):
        print("Nothing was removed.")
        return 0
    # Choose again, because the store may have changed while the user was deciding.
    return _remove(root, choose(root, flags.forget, flags.unplanned), shown)


def _contents(described: Mapping[Unused, str]) -> dict[Unused, Contents]:
    found = {each: contents_of(each.path, each.kind) for each in described}
    return {each: held for each, held in found.items() if held.own or not held.others}


def _listing(
    root: Path, shown: Mapping[Unused, Contents], described: Mapping[Unused, str]
) -> Iterator[str]:
    for each, contents in shown.items():
        yield f"  {size(contents.size):>7}  {described[each]}  ({each.path.relative_to(root)})"
        for file in contents.others:
            yield f"{'':11}stays, as it is yours or you have edited it: {file.relative_to(root)}"


def _what_stays(root: Path, choice: Choice) -> Iterator[str]:
    for link in choice.links:
        yield (
            f"{link.relative_to(root)} is a link to {link.resolve()}, which another root may use. "
            "Nothing there is touched."
        )
    if unplanned := _contents(choice.unplanned):
        yield "No plan holds this finished work. It stays, unless you add --unplanned:"
        yield from _listing(root, unplanned, choice.unplanned)
    if earlier := [plan.label for plan in choice.staying if plan.replaced]:
        yield (
            f"Earlier plans keep their runs: {listed(earlier)}. `aac status` describes them, and "
            "--forget NAME@ID removes one."
        )


def _remove(root: Path, choice: Choice, shown: Mapping[Unused, Contents]) -> int:
    freed = 0
    errors: list[OSError] = []
    for group in (choice.removable, choice.records):
        # A plan stays for as long as any of its runs does, so that the command can be repeated.
        for each in [] if errors else [each for each in group if each in shown]:
            removed = remove(each.path, contents_of(each.path, each.kind))
            freed += removed.freed
            errors += [removed.error] if removed.error else []
    for name in {plan.name for plan in choice.staying} - sweep_files(root).keys():
        latest = earlier_plans(root, name)[0]
        latest.save(root)
        print(f"The current plan of {name} is again {latest.label}.")
    print(f"Freed {size(freed)}.")
    for error in errors:
        print(f"error: {error.filename} was not removed: {error.strerror}.", file=sys.stderr)
    if errors:
        print("Fix the permissions, and run the same command again.", file=sys.stderr)
    return 1 if errors else 0


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print("\nThere was no answer. Add --yes to remove them without being asked.")
        return False
