"""How much of a search is still to come."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean, median

from aac.common.progress import duration
from aac.config.self_critical import epochs_in
from aac.search.halving import going_on
from aac.store import eta
from aac.store.results import read_history
from aac.store.steps import Step
from aac.store.study import Study

_SAMPLE = 5


def expected_epochs(sizes: Sequence[int], rungs: Sequence[float], keep: int) -> int:
    """What halving costs for paces with these numbers of trials. Early promotions add a little."""
    epochs = 0.0
    for place, trials in enumerate(sorted(sizes, reverse=True)):
        for reached, rung in pairwise([0, *rungs]):
            epochs += trials * (rung - reached)
            trials = going_on(trials, 1 if place else keep) if rung > reached else trials
    return round(epochs)


def seconds_left(root: Path, study: Study, at_once: int) -> float | None:
    """Estimate the time until the finalists are known. None before anything has been timed."""
    limits = []
    if study.most_hours:
        limits.append(max(0, study.most_hours * 3600 - study.seconds))
    if study.most_trials and study.epochs and (parents := _parent_seconds(root, study)) is not None:
        rungs = [fmean(each) for each in zip(*(t.rungs for t in study.trials), strict=True)]
        sizes = list(Counter(trial.pace for trial in study.trials).values())
        more = max(1, study.most_trials / len(study.trials))
        sizes = sizes * math.ceil(more) if sizes[1:] else [round(sizes[0] * more)]
        share_of_all = more * len(study.trials) / sum(sizes)
        expected = expected_epochs(sizes, rungs, study.keep) * share_of_all
        promised = sum(trial.goal - len(trial.scores) for trial in study.trials if trial.busy)
        pace = eta.Pace(sum(stint.seconds for stint in study.stints) / study.epochs)
        share = eta.Remaining(max(expected - study.epochs, promised) / max(1, at_once), pace)
        limits.append((eta.seconds_left([share], at_once) or 0) + parents / max(1, at_once))
    return min(limits, default=None)


def _parent_seconds(root: Path, study: Study) -> float | None:
    """Estimate the parents' remaining training time. None if one has no similar finished parent.

    Trials still to be proposed are taken to bring new parents as often as the others have.
    """
    epochs: dict[str, dict[str, int]] = {}
    for trial in study.trials:
        for (name, settings), key in zip(trial.parents.items(), trial.parent_keys, strict=True):
            epochs.setdefault(name, {})[key] = epochs_in(settings)
    done = {key for trial in study.trials if trial.scores for key in trial.parent_keys}
    due = {key for trial in study.trials if trial.busy for key in trial.parent_keys} - done
    seconds, proposals = 0.0, max(0, (study.most_trials or 0) - len(study.trials))
    for own in epochs.values():
        new = proposals * (len(own) - 1) / max(1, len(study.trials) - 1)
        if left := sum(own[key] for key in own.keys() & due) + new * fmean(own.values()):
            sample = islice((key for key in own if key in done), _SAMPLE)
            histories = (read_history(Step.stored("train", root, key)) for key in sample)
            if not (timed := [epoch["seconds"] for history in histories for epoch in history]):
                return None
            seconds += left * median(timed)
    return seconds


def progress(root: Path, study: Study, at_once: int) -> str:
    judged = sum(bool(trial.scores or trial.failure) for trial in study.trials)
    of = f" of {max(study.most_trials, len(study.trials))}" if study.most_trials else ""
    left = seconds_left(root, study, at_once)
    rest = "" if left is None else f", about {duration(left)} until the confirmation"
    return f"{judged}{of} trials judged; {duration(study.seconds)} so far{rest}"
