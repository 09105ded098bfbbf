"""A run's ancestors: the trainings that `train.init` asks for when it is an `Experiment`."""

from collections.abc import Hashable
from functools import cache

from aac.config.corpora import corpus_names
from aac.config.experiment import (
    Experiment,
    after_training,
    effective,
    listed_settings,
    respelled,
    spelled,
)
from aac.config.fields import Parent, Value
from aac.config.presets import with_preset
from aac.config.self_critical import OBJECTIVE, SELECT_BY

CORPUS, TEST_ON, INIT = "train.corpus", "score.test_on", "train.init"


def parent_of(experiment: Experiment) -> Experiment | None:
    """It has its child's settings, except for the objective and those that `train.init` gives.

    A recipe then gives it the values for its own corpus.
    """
    if not isinstance(named := experiment.train.init, Parent):
        return None
    inherited = {p: value for p, value in spelled(experiment).items() if p not in (INIT, OBJECTIVE)}
    return respelled(experiment, inherited | with_preset(named.settings))


#: A plan asks for the same few values several times for each trial.
_corpus_names = cache(corpus_names)


def chain_of(experiment: Experiment) -> list[Experiment]:
    """Its ancestors, the earliest first, and then itself."""
    parent = parent_of(experiment)
    return [*chain_of(parent), experiment] if parent else [experiment]


def trained_on(experiment: Experiment) -> list[str]:
    """The names of its corpora. There are none where the command's only corpus is meant."""
    return list(_corpus_names("corpus", experiment.train.corpus))


def own_corpus(experiment: Experiment) -> str:
    """The corpus for validation and testing, or "" for the command's only corpus."""
    return next(iter(trained_on(experiment)), "")


def tested_on(experiment: Experiment) -> list[str]:
    """The names of its further test sets."""
    own = own_corpus(experiment)
    return [name for name in _corpus_names("test_on", experiment.score.test_on) if name != own]


def settings_in_effect(experiment: Experiment) -> dict[str, Value]:
    """The settings that affect the experiment, or an ancestor that inherits them."""
    own, named = effective(experiment), experiment.train.init
    if not (parent := parent_of(experiment)) or not isinstance(named, Parent):
        return own
    changed = with_preset(named.settings)
    passed_on = {p: value for p, value in settings_in_effect(parent).items() if p not in changed}
    # A self-critical run replaces one criterion, which still tells its parent from another.
    return passed_on | own | {p: value for p, value in passed_on.items() if p == SELECT_BY}


def training_identity(experiment: Experiment) -> Hashable:
    """Equal for experiments that train the same weights, however their parents are spelled."""
    parent = parent_of(experiment)
    settings = listed_settings(experiment) | ({INIT: ""} if parent else {})
    own = frozenset(item for item in settings.items() if not after_training(item[0], experiment))
    return own, parent and training_identity(parent)


def chain_name(experiment: Experiment, in_full: bool = False) -> str:
    """`audiocaps → clotho`. `in_full` adds the other settings in which each ancestor differs."""
    name, named = experiment.train.corpus, experiment.train.init
    if not (parent := parent_of(experiment)) or not isinstance(named, Parent):
        return name
    differences = named.described(without=(CORPUS, INIT)) if in_full else ""
    return f"{chain_name(parent, in_full)}{f' ({differences})' if differences else ''} → {name}"
