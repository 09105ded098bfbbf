"""`aac cancel`: stop one configuration of a sweep, or take that back."""

import argparse
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from aac.common.arguments import add_root_flag
from aac.common.errors import InputError, and_list, count
from aac.config.experiment import key_of
from aac.config.fields import show
from aac.config.flags import choose_root
from aac.store.ancestry import ARROW, with_arrows
from aac.store.cancellations import baselines_of, cancel, cancelled_in, restore
from aac.store.drivers import drivers_of
from aac.store.manifest import Configuration, Manifest, load_manifests

_MOST_CHOICES = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the sweep's name")
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="+",
        help="the configuration's name, or enough of its KEY=VALUE parts to identify it. Put "
        "a chain in quotes, as in 'audiocaps -> clotho'",
    )
    parser.add_argument(
        "--undo",
        action="store_true",
        help="undo the cancellation, so that the configuration runs again",
    )
    add_root_flag(parser)


def run(flags: argparse.Namespace) -> int:
    root = choose_root(flags.root)
    (plan,) = load_manifests(root, [flags.name])
    if plan.study and not plan.study.over and not flags.undo:
        raise InputError(
            f"{plan.label} is still searching, and it stops poor trials automatically. You can "
            "cancel a finalist once the confirmation has begun."
        )
    chosen = find_configuration(plan, " ".join(flags.config))
    if flags.undo:
        print(*_undo(root, plan, chosen), sep="\n")
        return 0
    words = ["aac", "cancel", plan.label, chosen.name, "--undo"]
    words += ["--root", flags.root] if flags.root else []
    print(*_cancel(root, plan, chosen), f"To take this back: {shlex.join(words)}", sep="\n")
    return 0


def find_configuration(plan: Manifest, given: str) -> Configuration:
    wanted = _parts(given)
    rows = plan.configurations
    fitting = (
        [each for each in rows if each.name == given]
        or [each for each in rows if _parts(each.name) == wanted]
        or [each for each in rows if wanted and wanted <= _parts(each.name) | _axes(each)]
    )
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        problem = f"'{given}' fits {len(fitting)} configurations of {plan.label}."
    else:
        problem = f"{plan.label} has no configuration '{given}'."
    if re.search(r"\bseed\b", given):
        problem += " A configuration is cancelled at all its seeds, so leave the seed out."
    if re.search(r"-($|\s)", given):
        problem += " The shell reads the > of -> as a redirection, so put the name in quotes."
    raise InputError("\n".join([f"{problem} Name one of these:", *_choices(plan, fitting or rows)]))


def _cancel(root: Path, plan: Manifest, chosen: Configuration) -> list[str]:
    if chosen.name in baselines_of(plan):
        test_sets = and_list([t.corpus for t in plan.test_sets if t.baseline == chosen.name])
        where, there = (f" on {test_sets}", " there") if test_sets else ("", "")
        raise InputError(
            f"{chosen.name} is the baseline of {plan.label}{where}, and without it no row{there} "
            "can get a star. Stop the sweep with Ctrl-C, or name another baseline in its file and "
            "run it again."
        )
    done = sum(run.is_done(root) for run in chosen.runs)
    finished = done == len(chosen.runs) and chosen.scored[-1].is_done(root)
    staging = plan.staging
    may_grow = staging and chosen.name not in staging.stops and done < staging.stages[-1]
    if finished and not may_grow:
        raise InputError(f"{chosen.name} has finished at every seed, so nothing is left to cancel.")
    if cancelled_in(root, plan, [chosen]):
        return [f"{chosen.name} is already cancelled in {plan.label}."]
    cancel(root, plan, chosen)
    if finished:
        return [
            f"{chosen.name} gets no more seeds in {plan.label}. The baseline finishes the stage of "
            f"{count(done, 'seed')}, which this row has finished. If that stage does not decide "
            "their comparison, the row is marked as cancelled and is not tested."
        ]
    return [
        f"Cancelled {chosen.name} in {plan.label}, with {done} of "
        f"{count(len(chosen.runs), 'seed')} finished. Finished runs and checkpoints are kept.",
        "Its running trials stop within seconds, or when their batch ends. The rest go on."
        if drivers_of(root, plan.name)
        else "The sweep is not running. Its command now leaves this configuration out.",
    ]


def _undo(root: Path, plan: Manifest, chosen: Configuration) -> list[str]:
    if not cancelled_in(root, plan, [chosen]):
        others = [each for each in plan.configurations if cancelled_in(root, plan, [each])]
        which = ["These are:", *_choices(plan, others)] if others else ["None is."]
        raise InputError(f"{chosen.name} is not cancelled in {plan.label}. " + "\n".join(which))
    restore(root, plan, chosen)
    return [
        f"{chosen.name} is no longer cancelled in {plan.label}.",
        "The running sweep continues it from its checkpoints, after the other trials."
        if drivers_of(root, plan.name)
        else "The sweep's command continues it from its checkpoints.",
    ]


def _choices(plan: Manifest, rows: Sequence[Configuration]) -> list[str]:
    baselines = baselines_of(plan)
    mark = "a baseline" if len(baselines) > 1 else "the baseline"
    lines = [
        f"  {each.name}  ({mark})" if each.name in baselines else f"  {each.name}"
        for each in rows[:_MOST_CHOICES]
    ]
    if more := len(rows) - len(lines):
        lines.append(f"  and {more:,} more, which the sweep's --dry-run lists")
    return lines


def _parts(name: str) -> set[tuple[str, str | float]]:
    """A chain is one part, with the settings in its brackets, since its order matters."""
    joined = with_arrows(name).replace(f" {ARROW} ", ARROW)
    joined = re.sub(rf"\s*\([^{ARROW}]*\){ARROW}", lambda m: re.sub(r"[,\s]", "", m[0]), joined)
    pairs = (part.partition("=") for part in re.split(r"[,\s]+", joined) if part)
    return {(key_of(key), _value(value)) for key, _, value in pairs}


def _axes(configuration: Configuration) -> set[tuple[str, str | float]]:
    return {(key, _value(show(value))) for key, value in configuration.axes.items()}


def _value(text: str) -> str | float:
    """`1e-4` is `0.0001`, and `2.0` is `2`."""
    try:
        return float(text)
    except ValueError:
        return text
