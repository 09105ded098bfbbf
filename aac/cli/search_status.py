"""`aac status` on a search's own trials, which come before the runs that confirm them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from aac.config.meter import duration
from aac.store.results import read_history
from aac.store.study import Study
from aac.sweep.search.outlook import seconds_left


def search_lines(root: Path, study: Study, at_once: int) -> Iterator[str]:
    owners = {t.number: owner for t in study.trials if t.busy and (owner := t.step(root).owner())}
    counts: Counter[str] = Counter(
        "running" if trial.number in owners else study.state(trial).replace("pending", "waiting")
        for trial in study.trials
    )
    if not study.over and (study.most_trials or 0) > len(study.trials):
        counts["not yet proposed"] = (study.most_trials or 0) - len(study.trials)
    tally = ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "none yet"
    left = None if study.over else seconds_left(study, at_once)
    time = "" if left is None else f"; about {duration(left)} left at {at_once} at once"
    yield f"  {'screening' if study.terms.screen else 'search'} trials: {tally}{time}"
    for number, owner in owners.items():
        trial = study.trials[number]
        epoch = min(trial.goal, len(read_history(trial.step(root), work=True)) + 1)
        where = f"epoch {epoch} of {trial.rungs[-1]}, judged after {trial.goal}"
        yield f"  running  {trial.label} {trial.name}: {where}, by {owner}"
