"""`aac status`: what is done, running and failed, and how long the rest will take."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from aac.config.arguments import add_root_flag
from aac.config.defaults import choose_root
from aac.config.meter import duration
from aac.store.drivers import drivers_of
from aac.store.layout import runs_folder
from aac.store.lease import Owner
from aac.store.manifest import Manifest, load_manifests
from aac.store.standing import Standing, seconds_left, standings
from aac.store.steps import Step


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these sweeps")
    add_root_flag(parser)


def run(flags: argparse.Namespace) -> int:
    root, blocks, failed = choose_root(flags.root), [], False
    for sweep in load_manifests(root, flags.names):
        trials = list(standings(root, sweep))
        failed |= any(trial.state == "failed" for trial in trials)
        blocks.append("\n".join(_lines(root, sweep, trials)))
    print(*blocks, sep="\n\n")
    return int(failed)


def _lines(root: Path, sweep: Manifest, trials: Sequence[Standing]) -> Iterator[str]:
    drivers, counts = drivers_of(root, sweep.name), Counter(trial.state for trial in trials)
    unfinished = counts["running"] + counts["waiting"]
    if drivers:
        yield f"{sweep.name}: running, as {' and '.join(map(str, drivers))}"
    elif unfinished:
        yield f"{sweep.name}: not running; its command continues it"
    else:
        yield f"{sweep.name}: {'ended with failures' if counts['failed'] else 'finished'}"
    tally = ", ".join(f"{counts[state]} {state}" for state in ("done", "running", "failed"))
    time = f"; {_time_left(root, sweep, trials, drivers)}" if unfinished else ""
    yield f"  {len(trials)} trials: {tally}, {counts['waiting']} waiting{time}"
    for stage, keys in sweep.shared.items():
        for key in keys:
            if owner := Step(stage, runs_folder(root) / stage / key).owner():
                yield f"  running  {stage} step {key}, by {owner}"
    for trial in trials:
        if trial.owner and trial.step:
            epoch = f"epoch {min(trial.epochs, trial.epochs - trial.epochs_left + 1)}"
            doing = f"{epoch} of {trial.epochs}" if trial.step.stage == "train" else None
            yield f"  running  {trial.label}: {doing or trial.step.stage}, by {trial.owner}"
    for trial in trials:
        if trial.cause and trial.step:
            log = f"\nlog: {trial.step.log}" * trial.step.log.exists()
            yield f"  failed   {trial.label}: {indent(trial.cause + log, ' ' * 11).lstrip()}"


def _time_left(
    root: Path, sweep: Manifest, trials: Sequence[Standing], drivers: Sequence[Owner]
) -> str:
    at_once = sum(driver.notes["at_once"] for driver in drivers) or 1
    seconds = seconds_left(root, sweep, trials, at_once)
    if seconds is None:
        return "time left not known before an epoch has ended"
    return f"about {duration(seconds)} of training left at {at_once} at once"
