"""What a search says about itself, before it runs and after."""

from pathlib import Path
from statistics import fmean

from aac.common.errors import and_list, count
from aac.common.progress import size
from aac.config.fields import show
from aac.execution.work import Failure
from aac.planning.announce import failure_lines
from aac.planning.forecast import CHECKPOINTS, disk_outlook, effort_for, free_bytes, measures
from aac.planning.plan import Plan
from aac.reports.layout.search import objective
from aac.search.eta import expected_epochs
from aac.search.field import SearchField
from aac.search.halving import FACTOR, going_on, rungs_for
from aac.stages.estimates import stored_bytes
from aac.stages.train import TrainJob
from aac.store.study import Study


def heading(study: Study, plan: Plan, field: SearchField) -> list[str]:
    terms, seeds = study.terms, " ".join(map(str, plan.manifest.seeds))
    budget = [count(study.most_trials, "trial")] if study.most_trials else []
    budget += [f"{study.most_hours:g} h"] if study.most_hours else []
    fixed = ", ".join(f"{key}={show(value)}" for key, value in terms.fixed.items())
    facts = {
        "space": "; ".join(f"{key} {dimension}" for key, dimension in terms.space.items()),
        "fixed": fixed,
        "screen" if terms.screen else "search": (
            f"{' or '.join(budget)} on seed {terms.seed}, by {objective(study)}; {_cuts(field)}"
        ),
        "confirm": f"the best {study.keep} and the baseline ({plan.manifest.baseline}), "
        f"seeds {seeds}",
    }
    return [f"{name:8}{fact}" for name, fact in facts.items() if fact]


def _rungs(field: SearchField) -> list[list[int]]:
    return [rungs_for(each.train.epochs, each.train.warmup_epochs) for each in field.probes]


def _cuts(field: SearchField) -> str:
    rungs, sizes = _rungs(field), field.pace_sizes(FACTOR**2)
    if not any(each[0] < each[-1] for each in rungs):
        return "none can stop early, as the warm-up lasts to the end"
    if max(sizes) == 1:
        return "none stops early, as each learns at a pace of its own"
    who = "a third of those with the same pace" if sizes[1:] else "a third"
    if any(each != rungs[0] for each in rungs):
        return f"{who} go on after a ninth and a third of their epochs"
    *early, last = dict.fromkeys(rungs[0])
    return f"{who} go on after epoch{'s' * len(early[1:])} {and_list([*map(str, early)])} of {last}"


def forecast(study: Study, field: SearchField, job: TrainJob, always: bool) -> list[str]:
    """Estimate epochs and disk from a typical `job`. Unless `always`, only warn of a full disk."""
    if not (trials := study.most_trials):
        return ["Search: as many trials as the hours allow, beside those counted below"] * always
    usual, sizes = list(map(fmean, zip(*_rungs(field), strict=True))), field.pace_sizes(trials)
    epochs = expected_epochs(sizes, usual, study.keep)
    paused = max(0, trials - len(study.trials))
    if study.terms.screen:
        paused = sum(going_on(each, study.keep) for each in sizes)
    effort = effort_for(study.terms.size, dry_run=always)
    model = stored_bytes(job, measures(job, effort))
    need, free = (
        paused * CHECKPOINTS * (model.checkpoint if model else 0),
        free_bytes(job.step.folder),
    )
    stored = [each for each in job.reads if each.step.stage == "encode" and each.is_due()]
    outputs = sum(each.disk_bytes(measures(each, effort)) or 0 for each in stored)
    kept = f"about {size(need)}" if need or not paused else "an unknown amount"
    line = (
        f"Search: about {epochs:,} epochs in all, against {round(trials * usual[-1]):,} without "
        f"halving; paused trials keep {kept} of checkpoints"
        f"{f' and {size(outputs)} of encoder outputs' * bool(stored)}, and {size(free)} are free"
    )
    if parents := sum(each.epochs_left() for each in job.chain[:-1] if each.is_due()):
        line += (
            f". The parents of a usual trial take {count(parents, 'epoch')} more, without halving"
        )
    return disk_outlook(line, need + outputs > free, always)


def tally(study: Study, plan: Plan, searching: bool) -> str:
    """Until the finalists are known, their runs all count as still to run."""
    trials = max(len(study.trials), study.most_trials or 0) if searching else len(study.trials)
    done = sum(bool(t.scores or t.diverged) and not t.busy for t in study.trials)
    runs = plan.trials
    if searching:
        runs = [trial for trial in runs if trial.config == plan.manifest.baseline]
    total = trials + len(runs) * (1 + searching * min(study.keep, trials or study.keep))
    cancelled = sum(trial.cancelled for trial in runs)
    done += sum(not trial.due for trial in runs) - cancelled
    line = f"{total} trials: {done} done, {total - done - cancelled} to run"
    return f"{line}, {cancelled} cancelled" if cancelled else line


def table_notes(study: Study, plan: Plan) -> list[str]:
    """For the main table, which may be copied out alone."""
    if not study.finalists:
        return ["The search has named no finalists, so the baseline stands alone."]
    how = "screening" if study.terms.screen else "a search"
    seeds = ", ".join(map(str, plan.manifest.seeds))
    notes = [
        f"The rows are the baseline and the best {len(study.finalists)} of "
        f"{count(len(study.trials), 'setting')} that {how} tried on seed {study.terms.seed}, by "
        f"{objective(study)}. They were trained anew on other seeds ({seeds}), and only those runs "
        "were scored on the test split.",
        "The baseline was not tuned, so a gap to it is that of all the searched settings together.",
    ]
    # A row's name has only the settings in which rows differ.
    fixed = plan.manifest.fixed
    if alike := [f"{key}={show(fixed[key])}" for key in study.terms.space if key in fixed]:
        notes.append(
            f"Searched, and alike in the rows where they have an effect: {and_list(alike)}."
        )
    return notes


def failures(study: Study, root: Path, stopped: str | None) -> list[str]:
    failed = [f"{t.label} {t.name}: {Failure.of(t.step(root), t.failure)}" for t in study.faults]
    among = f"the search's {len(study.trials)} trials"
    return failure_lines(failed, among, "search.csv", stopped and f"Stopped early: {stopped}.")
