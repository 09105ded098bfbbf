"""The GPU memory, the disk and the time that a plan will take."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from aac.common.files import nearest_existing
from aac.common.progress import duration, size
from aac.config.experiment import plugins_of
from aac.config.runtime import Runtime
from aac.planning.plan import Plan, in_running_order
from aac.stages.base import Job
from aac.stages.estimates import GIB, NotKnown, card_bytes, shape_of, stored_bytes
from aac.stages.train import TrainJob
from aac.store.ancestry import parents_in
from aac.store.eta import Paces, Workload, seconds_left, untimed_note
from aac.store.manifest import readable_manifests

#: A trial holds the checkpoints of this many epochs.
CHECKPOINTS = 2
#: Which models to measure, of those that have not been measured before.
Effort = Literal["all", "built-in", "none"]
#: With more shapes than this, a first dry run takes long enough to say why.
_MANY = 4
#: The usual sizes of a GPU in GiB, and the shares of one that are suggested.
_CARDS, _SHARES, _MARGIN = (11, 16, 24, 40, 80), (0.5, 0.25), 1.25
_NO_ESTIMATE = "Time: no estimate yet, as no similar run is stored under this root"


class DiskNeed(NamedTuple):
    #: What stays: features, stored encoder outputs and proxies; and weights, captions and scores.
    shared: int
    runs: int
    #: At the most, while trials run: checkpoints, and a split's features before they are joined.
    passing: int
    #: Whether some model's size is not known.
    partial: bool

    @property
    def total(self) -> int:
        return self.shared + self.runs + self.passing


def disk_need(plan: Plan, runtime: Runtime, at_once: int, effort: Effort = "all") -> DiskNeed:
    jobs = [job for own in plan.pending.values() for job in own]
    sizes = [(job.stage, job.disk_bytes(measures(job, effort))) for job in jobs]
    models = (stored_bytes(job, measures(job, effort)) for job in plan.trainings)
    checkpoints = sorted((each.checkpoint for each in models if each), reverse=True)
    in_parts = sum(size or 0 for stage, size in sizes if stage.runs_on == "tasks")
    return DiskNeed(
        sum(size or 0 for stage, size in sizes if stage.shared),
        sum(size or 0 for stage, size in sizes if not stage.shared)
        + (sum(checkpoints) if runtime.keep_checkpoint else 0),
        max(CHECKPOINTS * sum(checkpoints[:at_once]), in_parts),
        any(size is None for _, size in sizes),
    )


def effort_for(size: str, dry_run: bool) -> Effort:
    """A real run builds no plug-in here, and does not wait for torch to size tiny models."""
    if dry_run:
        return "all"
    return "built-in" if size != "tiny" or sys.modules.get("torch") else "none"


def measures(job: Job, effort: Effort) -> bool:
    if effort == "built-in":
        return not any(plugins_of(each, "encoder", "decoder") for each in job.experiments())
    return effort == "all"


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(nearest_existing(root)).free


def disk_lines(plan: Plan, runtime: Runtime, at_once: int, always: bool) -> list[str]:
    """Describe the disk space needed. Unless `always`, say nothing if there is enough."""
    if not plan.unfinished:
        return []
    effort = effort_for(plan.manifest.size, dry_run=always)
    need, free = disk_need(plan, runtime, at_once, effort), free_bytes(plan.root)
    line = (
        f"Disk: about {size(need.shared + need.runs)} to keep ({size(need.shared)} of it "
        f"features and other shared steps), and up to {size(need.passing)} more while it runs"
        f"{', not counting models of unknown size' * need.partial}; {size(free)} are free"
    )
    return disk_outlook(line, need.total > free, always)


def disk_outlook(line: str, too_small: bool, always: bool) -> list[str]:
    warning = "warning: the disk may fill up. Free some space (`aac clean`), or use another --root."
    if too_small:
        return [line, warning]
    return [line] if always else []


def time_lines(plan: Plan, runtime: Runtime, at_once: int, label: str = "Time") -> list[str]:
    manifest = plan.manifest
    paces = Paces(plan.root, [manifest, *readable_manifests(plan.root)], runtime.gpus > 0)
    if paces.are_unknown:
        return [_NO_ESTIMATE] if in_running_order(plan) or plan.trainings else []
    configurations, parents = {c.name: c for c in manifest.configurations}, parents_in(manifest)
    groups = {group[0].training.step.key: group for group in in_running_order(plan)}
    due = {job.step.key: job for job in plan.trainings}
    proxies = {job.step for job in plan.pending["proxy"]}
    turns, untimed_trials, untimed_parents = [], 0, 0
    for key in dict.fromkeys([*(key for key in parents if key in due), *groups]):
        trials = groups.get(key, [])
        job = trials[0].training if trials else due[key]
        described = configurations[trials[0].config] if trials else parents[key].ancestor
        pending = (each.step for trial in trials for each in trial.pending)
        decodings = {step.key for step in pending if step.stage == "decode"}
        epochs = job.epochs_left() if key in due else 0
        turn = paces.turn(Workload.of(manifest, described), epochs, decodings)
        stage1 = bool(job.proxy and job.proxy.step in proxies)
        after = job.step.inputs.get("parent", "") if key in due else ""
        turns.append(turn._replace(stage1=stage1, name=key, after=after))
        if turn.pace:
            proxies -= {each.step for each in job.reads}
        else:
            untimed_trials += len(trials)
            untimed_parents += not trials
    if (seconds := seconds_left(turns, at_once)) is None:
        return [_NO_ESTIMATE] if turns else []
    return [
        f"{label}: about {duration(seconds)} of training at {at_once} at once, "
        f"judged by stored runs{untimed_note(untimed_trials, untimed_parents)}"
    ]


class GpuNeed(NamedTuple):
    plain: int
    checkpointed: int


def gpu_needs(jobs: Iterable[TrainJob]) -> list[GpuNeed | NotKnown]:
    """Estimate each job's GPU memory. `auto` counts as mixed precision, as on Volta and later."""
    kinds = [((shape_of(job), job.experiment.decode, _is_mixed(job)), job) for job in jobs]
    distinct = dict(kinds)
    if len(distinct) > _MANY and sys.stderr.isatty():
        print(f"Estimating the GPU memory of {len(distinct)} models...", file=sys.stderr)
    needs = {kind: _need(job) for kind, job in distinct.items()}
    return [needs[kind] for kind, _ in kinds]


def _is_mixed(job: TrainJob) -> bool:
    return job.experiment.train.precision not in ("fp32", "tf32")


def _need(job: TrainJob) -> GpuNeed | NotKnown:
    try:
        return GpuNeed(*(card_bytes(job, _is_mixed(job), on) for on in (False, True)))
    except NotKnown as reason:
        return reason


def gpu_memory_note(need: GpuNeed | NotKnown) -> str:
    if isinstance(need, NotKnown):
        return "GPU memory not known"
    return f"GPU about {need.plain / GIB:.1f} GiB, or {need.checkpointed / GIB:.1f} checkpointed"


def sharing_advice(need: int) -> list[str]:
    """The shares of a GPU that hold `need` bytes, with a margin, on cards of the usual sizes."""
    cards: dict[float, int] = {}
    for card in _CARDS:
        if fitting := [share for share in _SHARES if share * card * GIB >= _MARGIN * need]:
            cards.setdefault(min(fitting), card)
    shares = [f"{share:g} with {card} GiB or more" for share, card in cards.items()]
    line = "A trial this small may leave a GPU idle. For several on each, try --gpus-per-trial "
    return [line + ", or ".join(shares)] if shares else []


def gpu_memory_lines(jobs: Iterable[TrainJob], needs: Iterable[GpuNeed | NotKnown]) -> list[str]:
    needs, lines = list(needs), []
    if known := [need for need in needs if isinstance(need, GpuNeed)]:
        plain, checkpointed = (max(column) / GIB for column in zip(*known, strict=True))
        line = (
            f"GPU memory (estimate): up to {plain:.1f} GiB per trial, or {checkpointed:.1f} GiB "
            "with activation checkpointing"
        )
        if any(job.experiment.train.precision == "auto" for job in jobs):
            line += ", in mixed precision; --set train.precision=fp32 shows it for older cards"
        lines.append(line)
        lines += sharing_advice(max(need.plain for need in known)) if known == needs else []
    for reason in dict.fromkeys(str(need) for need in needs if isinstance(need, NotKnown)):
        lines.append(
            f"GPU memory: not known for a model that does not run on meta tensors ({reason})"
        )
    return lines
