"""What a sweep says about itself: its heading, warnings and listing, and its last lines."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from aac.common.errors import count
from aac.common.files import read_json
from aac.common.source import file_of
from aac.config.experiment import plugins_of
from aac.config.fields import show
from aac.config.runtime import Runtime
from aac.metrics.names import METRICS, headline
from aac.planning.corpora import CommandCorpora
from aac.planning.edits import edit_notes
from aac.planning.forecast import gpu_memory_lines, gpu_memory_note, gpu_needs
from aac.planning.plan import Plan, Trial, distinct_score_jobs
from aac.planning.resources import Node, trials_at_once
from aac.stages.decode import decodings_of
from aac.stages.train import ParentJob
from aac.store.ancestry import parents_in
from aac.store.layout import SCORES, plan_label
from aac.store.looks import with_looks
from aac.store.manifest import stored_manifest

_MOST_FAILURES = 20


def heading(
    plan: Plan, corpora: CommandCorpora, nodes: Sequence[Node], runtime: Runtime
) -> list[str]:
    manifest = plan.manifest
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    machines = f"{count(cpus, 'CPU')} and {count(gpus, 'GPU')} on {count(len(nodes), 'node')}"
    share = count(runtime.cpus, "CPU") + (f" and {runtime.gpus:g} GPU" if runtime.gpus else "")
    pace = f"{trials_at_once(nodes, runtime)} at once" + (" in this process" * runtime.local)
    fixed = ", ".join(f"{key}={show(value)}" for key, value in manifest.fixed.items())
    grid = f"{count(len(manifest.configurations), 'configuration')}, {manifest.seeds_text}"
    facts = [("sweep", manifest.name)]
    for name, corpus in corpora.by_name.items():
        path, sizes = corpora.path(name), [len(split.clips) for split in corpus.splits]
        clips = "/".join(map(str, sizes)) + " clips to train/validate/test"
        clips = clips if sizes[0] else f"{sizes[-1]} clips to test"
        facts.append(("corpus", f"{corpus.name} ({path or 'built in'}), {clips}"))
        facts += [("columns", corpus.columns)] if path else []
    facts += [("size", manifest.size), ("root", str(plan.root))]
    facts.append(("devices", f"{machines}; {share} per trial, {pace}"))
    facts += [] if manifest.searched else [("grid", f"{grid}; {fixed}" if fixed else grid)]
    return [f"{name:8}{fact}" for name, fact in facts]


def warnings(plan: Plan) -> list[str]:
    lines = [f"note: {note}" for note in plan.manifest.notes]
    lines += _unavailable_metrics(plan)
    begun = [trial for trial in plan.unfinished if trial.training.step.folder.exists()]
    steps = {job.step for t in begun for job in t.jobs}
    steps |= {job.step for job in plan.shared}
    for folder in sorted(step.folder for step in steps if step.damaged()):
        lines.append(f"warning: a file in {folder} was changed or removed; that step runs again.")
    if forced := sum(step.is_forced() for step in steps):
        lines.append(
            f"note: an earlier --force has {count(forced, 'step')} left, which will run now. To "
            "keep their old results instead: --force none"
        )
    return lines + _cancelled(plan) + _displaced(plan) + _looks(plan) + edit_notes(plan)


def _unavailable_metrics(plan: Plan) -> list[str]:
    """A line for each reason, about the runs that are still to be scored."""
    jobs = distinct_score_jobs(plan.unfinished)
    names: dict[str, list[str]] = {}
    for name, why in dict.fromkeys(item for job in jobs for item in job.lacking().items()):
        names.setdefault(why, []).append(METRICS[name])
    return [f"note: {', '.join(each)} will be n/a: {why}." for why, each in names.items()]


def _cancelled(plan: Plan) -> list[str]:
    return [
        f"note: {name} is cancelled, and does not run. To take that back: "
        + shlex.join(["aac", "cancel", plan.manifest.name, name, "--undo", *_root_flag(plan)])
        for name in dict.fromkeys(trial.config for trial in plan.trials if trial.cancelled)
    ]


def _root_flag(plan: Plan) -> list[str]:
    return [] if plan.root == Path.cwd() else ["--root", str(plan.root)]


def _displaced(plan: Plan) -> list[str]:
    stored = stored_manifest(plan.root, plan.manifest.name)
    if stored is None or not plan.manifest.displaces(stored):
        return []
    return [
        f"note: {stored.name} last ran with other settings, seeds, data or code. That plan keeps "
        f"its runs and its report as {plan_label(stored.name, stored.plan)}; `aac status` lists it."
    ]


def _looks(plan: Plan) -> list[str]:
    looks = with_looks(plan.root, plan.manifest).earlier_looks
    line = (
        "note: these configurations have been reported at other seeds, so this is look "
        f"{len(looks) + 1} at them, and significance is tested at a stricter level."
    )
    return [line] if looks else []


def listing(plan: Plan) -> list[str]:
    """A line for each configuration, with what is left to do at each seed, and its GPU memory."""
    by_config: dict[str, list[Trial]] = {}
    for trial in plan.trials:
        by_config.setdefault(trial.config, []).append(trial)
    to_train = {trial.config: trial.training for trial in plan.due("train")}
    parents: dict[str, list[ParentJob]] = {}
    named = parents_in(plan.manifest)
    for job in plan.parents:
        parents.setdefault(named[job.step.key].name, []).append(job)
    to_train |= {name: jobs[0] for name, jobs in parents.items()}
    needs = dict(zip(to_train, gpu_needs(to_train.values()), strict=True))
    work = {name: [f"seed {job.seed}: train" for job in jobs] for name, jobs in parents.items()}
    for config, trials in by_config.items():
        work[config] = [f"seed {t.training.seed}: {_next_stage(t)}" for t in trials]
    width = max(map(len, work))
    lines = [
        f"  {name:{width}}  {', '.join(seeds)}"
        + (f"  ({gpu_memory_note(needs[name])})" if name in needs else "")
        for name, seeds in work.items()
    ]
    counts = ", ".join(f"{len(jobs)} {stage}" for stage, jobs in plan.pending.items() if jobs)
    memory = gpu_memory_lines(to_train.values(), needs.values())
    return ["", *lines, "", f"Steps to run: {counts or 'none'}", *memory]


def _next_stage(trial: Trial) -> str:
    return trial.due[0] if trial.due else "cancelled" if trial.cancelled else "done"


def tally(plan: Plan) -> str:
    due, cancelled = len(plan.unfinished), sum(trial.cancelled for trial in plan.trials)
    line = f"{len(plan.trials)} trials: {len(plan.trials) - due - cancelled} done, {due} to run"
    line += f", {cancelled} cancelled" if cancelled else ""
    if ensembles := sum(bool(each.pending) for each in plan.ensembles):
        line += f", and then {count(ensembles, 'ensemble')}"
    return f"{line}; {count(len(plan.parents), 'parent')} to train first" if plan.parents else line


def failures(plan: Plan, failed: Sequence[str], stopped: str | None) -> list[str]:
    return failure_lines(failed, f"{len(plan.trials)} trials", "`aac status`", stopped)


def failure_lines(failed: Sequence[str], among: str, lister: str, stopped: str | None) -> list[str]:
    """A command's last lines, if all did not go well. `lister` shows what they leave out."""
    lines = [f"{len(failed)} of {among} failed:"] if failed else []
    lines += [f"  {failure}" for failure in failed[:_MOST_FAILURES]]
    if len(failed) > _MOST_FAILURES:
        lines.append(f"  and {len(failed) - _MOST_FAILURES} more, which {lister} lists")
    if stopped:
        lines.append(f"{stopped} Fix the cause, and run the same command again.")
    return lines


def caption_hint(plan: Plan) -> list[str]:
    """The best seed of the configuration with the best mean, both on validation."""
    trials = [trial for trial in plan.trials if trial.job.step.record()]
    if not trials:
        return []
    # Validation scores on different corpora cannot be compared.
    trials = [
        t
        for t in trials
        if t.job.decoding.evaluation.test is trials[0].job.decoding.evaluation.test
    ]
    scores = [read_json(t.job.step.folder / SCORES)["scores"].get("val", {}) for t in trials]
    if all(scores):
        metric = headline(set.intersection(*map(set, scores)))
        by_config: dict[str, list[tuple[float, Trial]]] = {}
        for trial, own in zip(trials, scores, strict=True):
            by_config.setdefault(trial.config, []).append((own[metric], trial))
        planned = Counter(trial.config for trial in plan.trials)
        _, runs = max(
            by_config.items(),
            key=lambda row: (len(row[1]) / planned[row[0]], fmean(s for s, _ in row[1])),
        )
        best = max(runs, key=lambda run: run[0])[1]
        which = f"the best run by validation {METRICS[metric]} ({best.label})"
    else:
        best = next((t for t in trials if t.config == plan.manifest.baseline), trials[0])
        which = f"{best.label} (without validation no run is best)"

    experiment = best.training.experiment
    command = ["aac", "caption", str(best.training.step.folder), "AUDIO..."]
    first = vars(decodings_of(best.training.step)[0])
    for name, value in vars(experiment.decode).items():
        if value != first[name]:
            command += (
                ["--beam", show(value)]
                if name == "beam"
                else ["--set", f"decode.{name}={show(value)}"]
            )
    own_classes = [own.cls for own in plugins_of(experiment, "encoder", "decoder")]
    files = [file_of(vars(sys.modules[cls.__module__])) for cls in own_classes]
    for file in dict.fromkeys(files):
        command += ["--plugins", str(file)]
    line = shlex.join(command)
    if not all(files):  # no other process can import a notebook's cell
        beam = experiment.decode.beam
        line = f"aac.caption({str(best.training.step.folder)!r}, AUDIO, beam={beam})"
    return ["", f"To caption your own audio with {which}:", f"  {line}"]
