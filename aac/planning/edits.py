"""Local edits to aac's source: `--keep-results`, `--redo`, and what a sweep says of them."""

from collections.abc import Iterable

from aac.common.errors import InputError, listed
from aac.config.flags import Flags
from aac.planning.plan import Plan
from aac.stages.base import Job
from aac.store.code_identity import FIRST_VERSION, RootCode
from aac.store.manifest import Manifest, earlier_plans, stored_manifest


def apply_flags(code: RootCode, flags: Flags, sweep: str, jobs: Iterable[Job]) -> list[str]:
    """Change how `code` counts the edits to what `jobs` use. Returns notes for the user."""
    labels, redone, notes = set[str](), set[str](), []
    for job in jobs:
        labels |= job.step.code.keys()
        if job.step.stage in flags.redo:
            redone |= job.step.code.keys() - {k for above in job.reads for k in above.step.code}
    if flags.redo and not redone & code.kept.keys():
        forcing = " ".join(f"--force {stage}" for stage in sorted(flags.redo))
        notes.append(
            "note: --redo has nothing to do, because no result here comes from older code of "
            f"{', '.join(sorted(flags.redo))}. To run it again anyway: {forcing}"
        )
    code.withdraw(redone)
    if flags.keep_results:
        if before := _plan_before_the_edit(code, flags, sweep, labels):
            code.keep(labels - redone, before.code)
        if not labels & code.kept.keys():
            notes.append(f"note: --keep-results finds no edit since {sweep} last ran.")
    return notes


def _plan_before_the_edit(
    code: RootCode, flags: Flags, sweep: str, labels: set[str]
) -> Manifest | None:
    """The current plan, unless the edit has only just begun that one, and it was stopped."""
    current, now = stored_manifest(flags.root, sweep), code.identities

    def differs(plan: Manifest) -> bool:
        return any(plan.code.get(label, FIRST_VERSION) != now[label] for label in labels)

    if current is None or differs(current) or labels & code.kept.keys():
        return current
    runs = (run for each in current.configurations for run in each.runs)
    steps = (run.steps(flags.root) for run in runs)
    if all(own[-1].record() or any(step.failure() for step in own) for own in steps):
        return current
    return next(filter(differs, earlier_plans(flags.root, sweep)[:1]), None)


def check_kept_edits(plan: Plan) -> None:
    """Try one finished run of each model that an edit is declared to leave as it was."""
    jobs = (trial.job.decoding for trial in plan.trials)
    by_model = {
        (frozenset(job.step.code), job.training.experiment.fusion.name): job
        for job in jobs
        if job.step.kept and not job.is_due()
    }
    for job in by_model.values():
        from aac.stages.weights_check import still_holds  # loads torch

        if not still_holds(job):
            raise InputError(
                f"--keep-results is refused: after the edit to {listed(sorted(job.step.kept))}, "
                f"the weights in {job.training.step.folder} no longer give the outputs that they "
                "gave. Leave the flag out to train again, or undo the edit."
            )


def edit_notes(plan: Plan) -> list[str]:
    manifest, lines = plan.manifest, []
    used = {label: at for each in manifest.configurations for label, at in each.code.items()}
    kept = sorted({label for each in manifest.configurations for label in each.kept})
    if edited := sorted(label for label, at in used.items() if "+" in at and label not in kept):
        lines.append(f"note: aac's source has local edits in {listed(edited)}.")
        stored = stored_manifest(plan.root, manifest.name)
        if stored and plan.unfinished and any(stored.code.get(k) != used[k] for k in edited):
            lines[-1] += (
                " The runs that use this code will run again, and the earlier runs are kept. If "
                "the edits change no result, add --keep-results to reuse the earlier runs."
            )
    if kept:
        lines.append(
            f"note: by --keep-results, the edits in {listed(kept)} count as changing no result. "
            "--redo STAGE undoes that."
        )
    return lines
