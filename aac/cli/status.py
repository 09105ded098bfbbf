"""`aac status`: what is done, running and failed, and how long the rest will take."""

import argparse
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent

from aac.cli.plan_history import earlier_plan_lines
from aac.common.arguments import add_root_flag
from aac.common.errors import count, listed
from aac.common.progress import duration
from aac.common.shared_disk import exists
from aac.config.flags import choose_root
from aac.config.registry import STAGES
from aac.search.eta import seconds_left
from aac.store.cancellations import baselines_of, cancelled_in
from aac.store.drivers import drivers_of
from aac.store.eta import untimed_note
from aac.store.manifest import Manifest, load_manifests
from aac.store.position import Position
from aac.store.results import read_history
from aac.store.silence import Silence, doubt, silences
from aac.store.steps import Step
from aac.store.study import Study
from aac.store.trial_status import SweepStatus, TrialStatus, sweep_status, time_left

_MOST_WAITING = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        help="show only these sweeps; NAME@ID names an earlier plan",
    )
    add_root_flag(parser)


def run(flags: argparse.Namespace) -> int:
    root, blocks, failed = choose_root(flags.root), [], False
    for sweep in load_manifests(root, flags.names):
        silent = silences(root)
        status = sweep_status(root, sweep, silent)
        failures = list(_failures(root, sweep, status.parents + status.trials))
        failed |= bool(failures)
        lines = [*_lines(root, sweep, status, silent, bool(failures)), *failures]
        blocks.append("\n".join([*lines, *earlier_plan_lines(root, sweep)]))
    print(*blocks, sep="\n\n")
    return int(failed)


def _lines(
    root: Path,
    sweep: Manifest,
    status: SweepStatus,
    silent: Mapping[Path, Silence],
    failed: bool,
) -> Iterator[str]:
    trials, parents, _ = status
    drivers, counts = drivers_of(root, sweep.name), Counter(trial.state for trial in trials)
    unfinished = counts["running"] + counts["waiting"]
    at_once = sum(driver.notes["at_once"] for driver in drivers) or 1
    undecided, ensembles = _may_grow(root, sweep), _ensembles_due(root, sweep)
    searching = sweep.searched and not (sweep.study and sweep.study.over)
    if sweep.replaced:
        searching = False
        yield f"{sweep.label}: an earlier plan; the command that began it makes it current again"
    elif drivers:
        yield f"{sweep.name}: running, as {' and '.join(map(str, drivers))}"
    elif unfinished or searching or (not failed and (undecided or ensembles)):
        yield f"{sweep.name}: not running; its command continues it"
    else:
        yield f"{sweep.name}: {'ended with failures' if failed else 'finished'}"
    shared = [Step.stored(stage, root, key) for stage, keys in sweep.shared.items() for key in keys]
    if sweep.study:
        yield from _search_lines(root, sweep.study, silent, {s.key for s in shared}, at_once)
    steps = [*shared, *(each.step for each in parents + trials if each.step)]
    running = [silent[folder] for folder in silent.keys() & {step.folder for step in steps}]
    eta = f"; {_time_left(root, sweep, status, running, at_once)}" if unfinished else ""
    if searching:
        yield "  the confirmation waits for its finalists"
    else:
        what = "confirming runs" if sweep.searched else "trials"
        yield f"  {len(trials)} {what}: {_tally(trials)}{eta}"
    if parents:
        yield f"  {count(len(parents), 'parent')}: {_tally(parents)}"
    for step in shared:
        yield from _shared_lines(step, silent.get(step.folder))
    yield from _training_lines(status)
    cancelled = Counter(trial.training.name for trial in trials if trial.state == "cancelled")
    seeds = {each.name: len(each.runs) for each in sweep.configurations}
    for name, left in cancelled.items():
        yield f"  cancelled  {name}: {seeds[name] - left} of {count(seeds[name], 'seed')} finished"
    if undecided:
        yield f"  {count(len(undecided), 'open comparison')} may get more seeds"
    if ensembles:
        yield f"  {count(ensembles, 'ensemble')} still to decode and score"


def _ensembles_due(root: Path, sweep: Manifest) -> int:
    if not (rows := [each for each in sweep.configurations if each.ensemble]):
        return 0
    cancelled = cancelled_in(root, sweep, rows)
    return sum(not each.scored[-1].is_done(root) for each in rows if each.name not in cancelled)


def _may_grow(root: Path, sweep: Manifest) -> set[str]:
    if not sweep.staging:
        return set()
    settled = baselines_of(sweep) | cancelled_in(root, sweep) | sweep.staging.stops.keys()
    return {each.name for each in sweep.configurations} - settled


def _tally(statuses: Sequence[TrialStatus]) -> str:
    counts = Counter[str](each.state for each in statuses)
    states = ("done", "running", "failed", "cancelled", "waiting")
    return ", ".join(f"{counts[s]} {s}" for s in states if s != "cancelled" or counts[s])


def _training_lines(status: SweepStatus) -> Iterator[str]:
    """List the running trainings, then the waiting parents, each with its waiting trials."""
    children, every = dict(status.waiting), status.parents + status.trials
    for each in every:
        if each.state == "running" and each.step:
            epoch = min(each.epochs, each.epochs - each.epochs_left + 1)
            where = _position(each.silence, epoch) or f"epoch {epoch} of {each.epochs}"
            what = f"{each.label}: {where if each.step.stage == 'train' else each.step.stage}"
            yield from _running_lines(what, each.step, each.silence)
            yield from _children_lines(children.pop(each.key, []))
    waiting = {each.key: each for each in every if each.state == "waiting" and each.key in children}
    for each in list(waiting.values())[:_MOST_WAITING]:
        done = each.epochs - each.epochs_left
        yield f"  waiting  {each.label}: {done} of {count(each.epochs, 'epoch')} done"
        yield from _children_lines(children[each.key])
    if len(waiting) > _MOST_WAITING:
        yield f"  waiting  {count(len(waiting) - _MOST_WAITING, 'more parent')}"


def _children_lines(labels: Sequence[str]) -> Iterator[str]:
    if labels:
        yield f"{'':11}waiting for it: {listed(labels, 3)}"


def _failures(root: Path, sweep: Manifest, trials: Sequence[TrialStatus]) -> Iterator[str]:
    faults = sweep.study.faults if sweep.study else []
    found = [(f"{t.label} {t.name}", t.failure, t.step(root)) for t in faults]
    found += [(t.label, t.cause, t.step) for t in trials if t.cause and t.step]
    for label, cause, step in found:
        log = f"\nlog: {step.log}" if exists(step.log) else ""
        yield f"  failed   {label}: {indent(cause + log, ' ' * 11).lstrip()}"


def _time_left(
    root: Path,
    sweep: Manifest,
    status: SweepStatus,
    running: Sequence[Silence],
    at_once: int,
) -> str:
    seconds, *untimed = time_left(root, sweep, status, at_once)
    if unknown := doubt(seconds, running):
        return unknown
    if seconds is None:
        return "time left not known before an epoch has ended"
    return (
        f"about {duration(seconds)} of training left at {at_once} at once{untimed_note(*untimed)}"
    )


def _position(silence: Silence | None, epoch: int) -> Position | None:
    """None until a step of that epoch has been reported."""
    position = silence.position if silence else None
    return position if position and position.epoch >= epoch else None


def _shared_lines(step: Step, silence: Silence | None) -> Iterator[str]:
    position = f": {silence.position}" if silence and silence.position else ""
    return _running_lines(f"{step.stage} step {step.key}{position}", step, silence)


def _running_lines(what: str, step: Step, silence: Silence | None) -> Iterator[str]:
    details = [f"log: {log}"] if (log := _nearest_log(step)) else []
    if silence and silence.paused:
        yield f"  paused   {what}, in a debugger of {silence.process}"
    elif silence:
        state = "stalled" if silence.stalled else "running"
        yield f"  {state}  {what}, by {silence.process}; silent for {duration(silence.seconds)}"
        if silence.stalled:
            details = silence.details() + ([] if silence.frames else details)
    elif owner := step.owner():
        yield f"  running  {what}, by {owner}"
    else:
        return
    yield from (f"{'':11}{line}" for line in details)


def _nearest_log(step: Step) -> Path | None:
    """A step that the driver runs may have no log, so fall back to its training's."""
    if exists(step.log):
        return step.log
    return _nearest_log(step.parent) if step.parent else None


def _search_lines(
    root: Path, study: Study, silent: Mapping[Path, Silence], shown: Collection[str], at_once: int
) -> Iterator[str]:
    """`shown` has the keys of the shared steps that the caller shows."""
    busy = [trial for trial in study.trials if trial.busy]
    own = {trial.number: trial.step(root) for trial in busy}
    running = {
        number: step for number, step in own.items() if step.folder in silent or step.owner()
    }
    keys = {
        (stage, key)
        for t in busy
        for stage, own in t.keys.items()
        for key in own
        if STAGES[stage].shared
    }
    shared = [Step.stored(stage, root, key) for stage, key in sorted(keys)]
    counts: Counter[str] = Counter(
        "running" if trial.number in running else study.state(trial).replace("pending", "waiting")
        for trial in study.trials
    )
    if not study.over and (study.most_trials or 0) > len(study.trials):
        counts["not yet proposed"] = (study.most_trials or 0) - len(study.trials)
    tally = ", ".join(f"{n} {state}" for state, n in sorted(counts.items())) or "none yet"
    left = None if study.over else seconds_left(root, study, at_once)
    eta = "" if left is None else f"; about {duration(left)} left at {at_once} at once"
    parents = {Step.stored("train", root, key) for trial in busy for key in trial.parent_keys}
    steps = [*shared, *parents, *running.values()]
    if unknown := doubt(left, [silent[step.folder] for step in steps if step.folder in silent]):
        eta = f"; {unknown}"
    yield f"  {'screening' if study.terms.screen else 'search'} trials: {tally}{eta}"
    for step in shared:
        if step.key not in shown:
            yield from _shared_lines(step, silent.get(step.folder))
    for number, step in running.items():
        trial = study.trials[number]
        epoch = min(trial.goal, len(read_history(step, work=True)) + 1)
        where = f"epoch {epoch} of {trial.rungs[-1]}, judged after {trial.goal}"
        if position := _position(silence := silent.get(step.folder), epoch):
            where = f"{position}, judged after epoch {trial.goal}"
        yield from _running_lines(f"{trial.label} {trial.name}: {where}", step, silence)
