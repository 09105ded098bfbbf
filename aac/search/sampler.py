"""Optuna's TPE, made afresh for each proposal, so that a resumed search restores no state."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from aac.config.fields import Value
from aac.search.dimensions import rounded
from aac.search.field import Evidence
from aac.store.study import Dimension, SearchTrial

#: By short key.
Space = Mapping[str, Dimension]

#: Until so many trials have a score, proposals are random.
RANDOM_TRIALS = 10
_ATTEMPTS = 20


def distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(dimension.choices)
    if dimension.whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def optuna_trial(space: Space, trial: SearchTrial, state: TrialState, **more: Any) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=state,
        params=dict(trial.settings),
        distributions={key: distribution(space[key]) for key in trial.settings},
        **more,
    )


def proposals(evidence: Evidence, space: Space, free: Space) -> Iterator[dict[str, Value]]:
    """Several tries at the next trial's `free` settings. They depend on the evidence alone."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=evidence.number)
    known = optuna.create_study(direction="maximize", sampler=sampler)
    known.add_trials(_as_evidence(evidence.trials, space))
    for _ in range(_ATTEMPTS):
        with warnings.catch_warnings(action="ignore"):
            asked = known.ask({key: distribution(each) for key, each in free.items()})
        known.tell(asked, state=TrialState.FAIL)  # which TPE passes over
        yield {key: rounded(free[key], value) for key, value in asked.params.items()}


def _as_evidence(trials: Sequence[SearchTrial], space: Space) -> Iterator[FrozenTrial]:
    """TPE reads only the order of values, so each trial's is its place by `standing`.

    Of a trial that has not finished, that tells only how far it came among those of its own pace.
    One that has no score yet counts as poor, which keeps parallel proposals apart.
    """
    places = {each: place for place, each in enumerate(sorted({t.standing for t in trials}))}
    for trial in trials:
        if trial.scores or trial.failure:
            yield optuna_trial(space, trial, TrialState.COMPLETE, value=places[trial.standing])
        else:
            yield optuna_trial(space, trial, TrialState.RUNNING)
