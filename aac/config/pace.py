"""The settings that change how fast a run learns, so that its early scores mislead."""

from collections.abc import Iterable

from aac.common.files import digest
from aac.config.experiment import SHORT_KEYS, Experiment, listed_settings
from aac.config.registry import is_language_model
from aac.config.settings import CROSS_ENTROPY

_PACE = frozenset(
    """train.lr encoder.lr decoder.lr train.epochs train.warmup_epochs train.schedule
    train.step_epochs train.batch_size train.accumulation_steps train.all_captions train.one_caption
    train.optimizer train.weight_decay train.corpus train.balanced train.objective
    train.init encoder.frozen self_critical.epochs self_critical.lr""".split()
)


def pace_of(experiment: Experiment) -> str:
    """Equal for experiments that may be compared before they have finished."""
    return digest({path: v for path, v in listed_settings(experiment).items() if path in _PACE})


def sets_pace(key: str) -> bool:
    """Whether a setting changes how fast a run learns, directly or through a recipe."""
    return key in (*_PACE, "recipe") or SHORT_KEYS.get(key) in _PACE


def losses_compare(experiments: Iterable[Experiment]) -> bool:
    """Whether a lower validation loss means the same in all.

    Label smoothing raises it, a language model has tokens of its own, and LHDFF's sum adds two.
    """
    kinds = {
        (
            each.train.objective,
            each.train.label_smoothing,
            each.fusion.name == "dual" and not each.fusion.renormalise,
            is_language_model(each.decoder.name) and (each.decoder.name, each.decoder.weights),
        )
        for each in experiments
    }
    return [objective for objective, *_ in kinds] == [CROSS_ENTROPY]
