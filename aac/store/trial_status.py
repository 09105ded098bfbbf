"""The status of a sweep's trials and parents at this moment, from their folders and leases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from aac.config.self_critical import epochs_in
from aac.store.ancestry import parents_in
from aac.store.cancellations import cancelled_in
from aac.store.eta import Pace, Paces, Remaining, Workload, seconds_left
from aac.store.manifest import Ancestor, Configuration, Manifest, readable_manifests
from aac.store.results import read_history
from aac.store.silence import Silence
from aac.store.steps import Step


class TrialStatus(NamedTuple):
    """Of one configuration at one seed, or of a parent."""

    label: str
    training: Configuration | Ancestor
    #: Its training comes first.
    steps: Sequence[Step]
    state: Literal["done", "running", "failed", "waiting", "cancelled"] = "done"
    #: The step that runs or failed, or else the first that is not done.
    step: Step | None = None
    #: Those of its training that are still to run.
    epochs_left: int = 0
    cause: str = ""
    silence: Silence | None = None
    #: The keys of the unfinished trainings that it starts from, the nearest first.
    held_by: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.steps[0].key

    @property
    def epochs(self) -> int:
        return epochs_in(self.training.settings)

    @property
    def is_unfinished(self) -> bool:
        return self.state in ("running", "waiting")


class SweepStatus(NamedTuple):
    trials: list[TrialStatus]
    #: Those that are done, running or needed. One that is a trial's own training is not repeated.
    parents: list[TrialStatus]
    #: By the key of an unfinished parent, the labels of the trials that wait for it.
    waiting: dict[str, list[str]]


class TimeLeft(NamedTuple):
    seconds: float | None
    #: How many it leaves out, since no run on their data has been timed.
    untimed_trials: int
    untimed_parents: int


def sweep_status(root: Path, sweep: Manifest, silences: Mapping[Path, Silence]) -> SweepStatus:
    cancelled = cancelled_in(root, sweep)
    parents: dict[str, TrialStatus] = {}
    for key, parent in parents_in(sweep).items():
        status = _status(TrialStatus(parent.label, parent.ancestor, [parent.step(root)]), silences)
        parents[key] = _after(parent.parent, status, parents)
    trials = []
    for each in sweep.configurations:
        for run in each.runs:
            steps = [*run.steps(root), *run.other_steps(root)]
            status = _status(TrialStatus(f"{each.name} seed {run.seed}", each, steps), silences)
            if each.name in cancelled and status.state != "done":
                status = status._replace(state="cancelled", cause="")
            elif run.parents:
                status = _after(run.parents[-1], status, parents)
            trials.append(status)
    held = [(trial.label, trial.state == "waiting", trial.held_by) for trial in trials]
    for trial in sweep.study.trials if sweep.study else ():
        if not trial.scores and trial.parent_keys:
            held.append((trial.label, trial.busy, _unfinished(trial.parent_keys[-1], parents)))
    needed, waiting = {key for *_, keys in held for key in keys}, dict[str, list[str]]()
    for label, waits, keys in held:
        for key in keys if waits else ():
            waiting.setdefault(key, []).append(label)
    rows = {trial.key for trial in trials if trial.state != "cancelled"}
    shown = [
        parent
        for key, parent in parents.items()
        if key not in rows and (key in needed or parent.state in ("done", "running"))
    ]
    return SweepStatus(trials, shown, waiting)


def time_left(root: Path, sweep: Manifest, status: SweepStatus, at_once: int) -> TimeLeft:
    """A training with no similar run takes the median pace of the sweep's others on its data."""
    paces, every = Paces(root, [sweep, *readable_manifests(root)]), status.parents + status.trials
    trainings = {id(each.training): each.training for each in every}
    workloads = {key: Workload.of(sweep, training) for key, training in trainings.items()}
    sharing: dict[str, list[TrialStatus]] = {}
    for each in sorted(every, key=lambda each: each.state != "running"):
        if each.is_unfinished:
            sharing.setdefault(each.key, []).append(each)
    left = [workloads[id(first.training)] for first, *_ in sharing.values()]
    usual = _usual_paces(paces, list(workloads.values())) | _usual_paces(paces, left)
    turns: list[Remaining] = []
    for (key, group), workload in zip(sharing.items(), left, strict=True):
        steps = {step for each in group for step in each.steps if step.stage == "decode"}
        decodings = [step.key for step in steps if not step.record()]
        turn = paces.turn(workload, group[0].epochs_left, decodings)
        pace, after = turn.pace or usual.get(workload.data), next(iter(group[0].held_by), "")
        turns.append(turn._replace(pace=pace, name=key, after=after))
    untimed = [each for turn in turns if not turn.pace for each in sharing[turn.name]]
    parents = sum(isinstance(each.training, Ancestor) for each in untimed)
    return TimeLeft(seconds_left(turns, at_once), len(untimed) - parents, parents)


def _usual_paces(paces: Paces, workloads: Sequence[Workload]) -> dict[str, Pace]:
    known: dict[str, list[Pace]] = {}
    for workload in workloads:
        if pace := paces.of(workload):
            known.setdefault(workload.data, []).append(pace)
    return {data: sorted(own)[len(own) // 2] for data, own in known.items()}


def _status(done: TrialStatus, silences: Mapping[Path, Silence]) -> TrialStatus:
    # A finished step runs while it is redone. One that holds the GIL runs, and has lost its lease.
    running = next((step for step in done.steps if step.folder in silences or step.owner()), None)
    step = running or next((step for step in done.steps if not step.record()), None)
    if step is None:
        return done
    left = done.epochs - len(read_history(step, work=True)) if step.stage == "train" else 0
    if running:
        silence = silences.get(step.folder)
        return done._replace(state="running", step=step, epochs_left=left, silence=silence)
    cause = step.failure() or ""
    state: Literal["failed", "waiting"] = "failed" if cause else "waiting"
    return done._replace(state=state, step=step, epochs_left=left, cause=cause)


def _unfinished(key: str, parents: Mapping[str, TrialStatus]) -> tuple[str, ...]:
    """What must be trained before a child of this parent can start."""
    parent = parents.get(key)
    return (key, *parent.held_by) if parent and parent.state != "done" else ()


def _after(key: str, child: TrialStatus, parents: Mapping[str, TrialStatus]) -> TrialStatus:
    """An unfinished parent decides its child's state. The child's own failure may be outdated."""
    held_by = _unfinished(key, parents)
    if not held_by or child.state == "running" or child.step != child.steps[0]:
        return child
    if parents[key].state == "failed":
        cause = f"its {parents[held_by[-1]].label} failed"
        return child._replace(state="failed", cause=cause, held_by=held_by)
    return child._replace(state="waiting", cause="", held_by=held_by)
