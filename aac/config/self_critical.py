"""How the settings of a self-critical run divide between it and its cross-entropy parent."""

from collections.abc import Mapping

from aac.config.fields import Parent, Value
from aac.config.settings import BY_CIDER, BY_LOSS, CROSS_ENTROPY, NONE, SELF_CRITICAL

OBJECTIVE, SELECT_BY = "train.objective", "train.select_by"
#: The parent of a run that names none.
USUAL_PARENT = Parent.of({OBJECTIVE: CROSS_ENTROPY}, str)

#: What the second stage does, whatever is set. A value that is given goes to the parent alone.
_FIXED: dict[str, Value] = {
    "augment.mixup": 0.0,
    "encoder.frozen": True,
    "fusion.dropout": 0.0,
    "decoder.dropout": 0.0,
    "decoder.lora_dropout": 0.0,
    "decoder.teacher_forcing": 1.0,
    "decoder.lr": "lr",
    "proxy.weight": 0.0,
    "train.weight_decay": 0.0,
    "train.accumulation_steps": 1,
    "train.all_captions": True,
    "train.one_caption": False,
    "train.packed": False,
    "train.warmup_epochs": 0,
    "train.schedule": "constant",
    "train.label_smoothing": 0.0,
    "train.match_head": False,
    "train.extra_loss": NONE,
    "train.extra_augment": NONE,
}
#: Each stage has its own value of these.
_BY_STAGE = {"train.epochs": "self_critical.epochs", "train.lr": "self_critical.lr"}


def second_stage(values: Mapping[str, Value]) -> dict[str, Value]:
    """The values that replace an experiment's own. There are none under cross-entropy."""
    if values[OBJECTIVE] != SELF_CRITICAL:
        return {}
    parent = {"train.init": _first_stage(values)}
    # This stage raises the validation loss, which would always choose its first epoch.
    criterion = {SELECT_BY: BY_CIDER} if values[SELECT_BY] == BY_LOSS else {}
    return _FIXED | {path: values[own] for path, own in _BY_STAGE.items()} | parent | criterion


def left_to_parent(values: Mapping[str, Value]) -> set[str]:
    """The settings that have no effect on this run, because they are about its first stage."""
    if values[OBJECTIVE] != SELF_CRITICAL:
        return set()
    return {*_FIXED, *(path for path in _BY_STAGE if _parent_takes(values, path))}


def with_own_pace(given: Mapping[str, Value]) -> dict[str, Value]:
    """An `epochs` or `lr` that no parent takes can only be meant for the second stage."""
    meant = (path for path in _BY_STAGE if path in given and not _parent_takes(given, path))
    own = {_BY_STAGE[path]: given[path] for path in meant if given.get(OBJECTIVE) == SELF_CRITICAL}
    return own | dict(given)


def _parent_takes(settings: Mapping[str, Value], path: str) -> bool:
    init = _first_stage(settings)
    return isinstance(init, Parent) and path not in init.settings


def _first_stage(settings: Mapping[str, Value]) -> Value:
    """A parent on another corpus is pretraining, which the cross-entropy stage follows."""
    init, own = settings.get("train.init", NONE), settings.get("train.corpus", NONE)
    if isinstance(init, Parent) and init.settings.get("train.corpus", own) != own:
        return Parent.of({OBJECTIVE: CROSS_ENTROPY, "train.init": init}, str)
    return USUAL_PARENT if init == NONE else init


def epochs_in(listed: Mapping[str, Value]) -> int:
    """A training's own epochs, from the settings that a plan lists for it."""
    return int(listed.get("train.epochs") or listed["self_critical.epochs"])
