"""What a table calls each configuration."""

from collections.abc import Mapping, Sequence

from aac.config.chains import CORPUS, INIT, chain_name, parent_of
from aac.config.experiment import Experiment, key_of, spelled
from aac.config.fields import Parent, Value, show
from aac.config.self_critical import USUAL_PARENT
from aac.config.settings import NONE


def by_key(settings: Mapping[str, Value]) -> dict[str, Value]:
    return {key_of(path): value for path, value in settings.items()}


def name_of(label: Mapping[str, Value]) -> str:
    return ",".join(f"{key}={show(value)}" for key, value in by_key(label).items()) or "base"


def row_names(
    labels: Sequence[Mapping[str, Value]], experiments: Sequence[Experiment]
) -> list[str]:
    """`labels` has the settings that tell each row from the others.

    A chain goes by its corpora, and by its parents' other settings where those are needed.
    """
    experiments = list(map(_without_second_stage, experiments))
    if not any(map(_names_a_parent, experiments)):
        return list(map(name_of, labels))
    rows = list(zip(labels, experiments, strict=True))
    names = [_among_chains(*row, in_full=False) for row in rows]
    if len(set(names)) < len(names):
        return [_among_chains(*row, in_full=True) for row in rows]
    return names


def _without_second_stage(experiment: Experiment) -> Experiment:
    """A self-critical row whose first stage the user did not name goes by that stage's chain."""
    implied = experiment.train.init != spelled(experiment).get(INIT, NONE)
    return (implied and parent_of(experiment)) or experiment


def _names_a_parent(experiment: Experiment) -> bool:
    return isinstance(experiment.train.init, Parent)


def _among_chains(label: Mapping[str, Value], experiment: Experiment, in_full: bool) -> str:
    rest = {path: value for path, value in label.items() if path not in (CORPUS, INIT)}
    if _names_a_parent(experiment):
        return ",".join([chain_name(experiment, in_full), *([name_of(rest)] if rest else [])])
    stored = {INIT: label[INIT]} if label.get(INIT, NONE) not in (NONE, USUAL_PARENT) else {}
    return name_of({CORPUS: experiment.train.corpus} | stored | rest)


def parent_notes(experiments: Sequence[Experiment]) -> list[str]:
    experiments = list(map(_without_second_stage, experiments))
    chains = {chain_name(e, in_full=True): e for e in filter(_names_a_parent, experiments)}
    if not chains:
        return []
    note = "A → B is trained on A and then on B. Each seed has a parent of its own, with that row's"
    if differing := [name for name, each in chains.items() if name != chain_name(each)]:
        return [f"{note} settings except for these: {'; '.join(differing)}."]
    return [f"{note} settings."]
