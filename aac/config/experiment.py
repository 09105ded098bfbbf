"""`Experiment`: all that can change a result, apart from the clips themselves and the seed."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, TypeVar, get_type_hints

from aac.common.errors import InputError, as_one_message, nearest, suggest
from aac.config import settings as groups
from aac.config.corpora import corpus_names
from aac.config.fields import Parent, Spec, Value
from aac.config.frontends import Spectrogram
from aac.config.plugins import checked_base, name_of, plugin_named
from aac.config.presets import PRESETS, RECIPE, SIZES, recipe_values, with_preset
from aac.config.registry import (
    HUB_PREFIX,
    KINDS,
    REGISTERED,
    Component,
    EncoderSpec,
    MetricSpec,
    choices,
    find,
    registered,
    usual_tap,
)
from aac.config.self_critical import left_to_parent, second_stage, with_own_pace

SHORT_KEYS = {
    "encoder": "encoder.name",
    "decoder": "decoder.name",
    "fusion": "fusion.name",
    "m": "stage1.m",
    "lambda": "proxy.weight",
    "loss": "proxy.loss",
    "pooling": "proxy.pooling",
    "epochs": "train.epochs",
    "lr": "train.lr",
    "beam": "decode.beam",
    "preset": "preset",
    "recipe": RECIPE,
    "blind": "train.blind",
    "extra_loss": "train.extra_loss",
    "extra_augment": "train.extra_augment",
    "extra_metric": "score.extra_metric",
    "corpus": "train.corpus",
    "test_on": "score.test_on",
}
_SHORT_BY_PATH = {path: key for key, path in SHORT_KEYS.items()}
_SPELLINGS = {"lambda_": "lambda", "λ": "lambda", "M": "m"}
_SBERT = ("score.sbert_model", "sbert_sim")
#: Plans list these at their neutral values too. MLflow knows a configuration by its listed
#: settings, so no setting may join them.
_ALWAYS_LISTED = """encoder.frozen encoder.stored train.merge_validation train.match_head
    train.blind train.init train.extra_loss train.tokens score.extra_metric""".split()


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Experiment:
    """A model and its training recipe.

    Give settings by short key or by dotted path; the others take the value of the sweep's size:

        Experiment(fusion="dual", lambda_=0.5)
        Experiment({"decoder.layers": 3}, epochs=40)
    """

    frontend: groups.Frontend
    augment: groups.Augment
    encoder: groups.Encoder
    fusion: groups.Fusion
    decoder: groups.Decoder
    proxy: groups.Proxy
    stage1: groups.Stage1
    train: groups.Train
    self_critical: groups.SelfCritical
    decode: groups.Decode
    score: groups.Scoring

    @as_one_message()
    def __init__(self, settings: Mapping[str, object] | None = None, /, **short: object) -> None:
        given = checked({**(settings or {}), **short})
        self._settle(given, _laid_over("paper", with_preset(given)))
        self.__dict__.update(_size="paper", _spelled=with_preset(given))

    def _settle(self, given: dict[str, Value], chosen: Mapping[str, Value]) -> None:
        values = {path: chosen.get(path, s.follows or s.default) for path, s in SPECS.items()}
        # Until the end, a plug-in that builds on a built-in part goes by that part's name. So the
        # part's settings, defaults and weights hold for it too, and the groups have that name.
        wrappers = {
            path: own
            for path, kind in _NAMING.items()
            if (own := find(kind, values[path])) and own.base
        }
        values |= {path: chosen.get(f"{own.name}.base", own.base) for path, own in wrappers.items()}
        own_stages = getattr(wrappers.get("encoder.name"), "stages", 0)
        tap = 1 if own_stages else usual_tap(str(values["encoder.name"]))
        values["fusion.tap"] = chosen.get("fusion.tap", tap)
        _follow_other_settings(values, chosen)
        values |= second_stage(values)
        # The specs travel with the experiment: a worker has never run the sweep file.
        components = [
            found
            for path, kind in _NAMING.items()
            for name in str(values[path]).split("+")
            if (found := find(kind, name)) and _has_effect(path, values)
        ]
        components += (own for path, own in wrappers.items() if _has_effect(path, values))
        components[:0] = (
            each
            for each in _SWITCHED
            if values[each.enabled_by] and _has_effect(each.enabled_by, values)
        )
        for own in components:
            values |= {path: chosen.get(path, spec.default) for path, spec in own.specs.items()}
        if groups.encoder_takes_a_tenth(values):
            # Rounded, so that the default is the number that a user would type.
            tenth = float(f"{float(values['train.lr']) / 10:.12g}")
            values["encoder.lr"] = chosen.get("encoder.lr", tenth)
        idle = left_to_parent(values)
        used = {p: v for p, v in values.items() if p not in idle and _has_effect(p, values)}
        for name, group in _GROUPS.items():
            self.__dict__[name] = group(*(_number_for(path, values) for path in _PATHS[name]))
        values |= {path: own.name for path, own in wrappers.items()}
        used = {path: values[path] for path in used}
        self.__dict__.update(_given=given, _values=values, _effective=used, _components=components)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Experiment) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        """Only what was given tells the first stages of self-critical runs apart."""
        first = self.__dict__["_given"] if self.train.objective == groups.SELF_CRITICAL else {}
        return frozenset(self.__dict__["_values"].items()), frozenset(first.items())

    def __repr__(self) -> str:
        return f"Experiment({self.__dict__['_given']!r})"


_GROUPS: dict[str, Any] = get_type_hints(Experiment)
SPECS: dict[str, Spec] = {
    f"{name}.{field.name}": field.metadata["spec"]
    for name, group in _GROUPS.items()
    for field in fields(group)
}
_PATHS = {name: [path for path in SPECS if path.startswith(f"{name}.")] for name in _GROUPS}
_NAMING = {kind.setting: kind for kind in KINDS.values()}
_SWITCHED = [each for each in REGISTERED.values() if each.enabled_by]
_Component = TypeVar("_Component", bound=Component)
#: It stands for other settings, and is itself in no key.
PRESET = Spec("baseline", "A published system's settings.", choices=tuple(PRESETS))


def path_of(key: str) -> str:
    """The dotted path that a key names."""
    key = _SPELLINGS.get(key, key)
    if (path := SHORT_KEYS.get(key, key)) in SPECS:
        return path
    own = [known for each in REGISTERED.values() for known in each.specs]
    if path in ("preset", *own):
        return path
    # A bare "dropout" is nearer to "encoder.dropout" than to anything spelled like it.
    endings = [known for known in (*SPECS, *own) if known.endswith(f".{key}")]
    hint = "' or '".join(endings) or nearest(str(key), [*SHORT_KEYS, *SPECS, *own])
    raise InputError(
        f"There is no setting '{key}'. Did you mean '{hint}'? The short keys are "
        f"{', '.join(SHORT_KEYS)}; the manual's docs/settings.md has the dotted paths."
    )


def key_of(path: str) -> str:
    """The name under which a setting appears in tables: its short key, if it has one."""
    return _SHORT_BY_PATH.get(path, path)


def spec_of(path: str) -> Spec:
    if path == "preset":
        return PRESET
    return SPECS.get(path) or next(c.specs[path] for c in REGISTERED.values() if path in c.specs)


def check(path: str, value: object) -> Value:
    """`value` in the setting's own type and within its limits."""
    if path == "train.select_by":
        return _criterion(value)
    if path == "train.init" and isinstance(value, Experiment):
        return Parent.of(given(value), key_of)
    if path == "train.init" and isinstance(value, Mapping):
        raise InputError("A parent is an Experiment, as in Experiment(corpus='audiocaps').")
    if path in ("train.corpus", "score.test_on"):
        return "+".join(corpus_names(key_of(path), value)) or groups.NONE
    if path.endswith(".base") and (own := plugin_named(path.removesuffix(".base"))) and own.base:
        return checked_base(type(own), path, value)
    if path not in _NAMING:
        return spec_of(path).check(key_of(path), value)
    text = str(name_of(value))
    extra = SPECS[path].default == groups.NONE
    if not extra and text.startswith(HUB_PREFIX) and text != HUB_PREFIX:
        return text
    spec = replace(SPECS[path], choices=((groups.NONE,) if extra else ()) + choices(_NAMING[path]))
    parts = text.split("+") if extra else [text]
    valid = {str(spec.check(key_of(path), part)) for part in parts}
    return "+".join(sorted(valid - {groups.NONE})) or groups.NONE


def _criterion(value: object) -> str:
    """`val_` and a column, from that or from a metric's name or class."""
    text = str(name_of(value))
    known = {"loss": groups.BY_LOSS}
    for metric in registered(MetricSpec).values():
        if _is_shadowed(metric):
            if metric.name == text:
                raise InputError(
                    f"The metric {text} cannot choose the epoch, because val_{metric.column} is a "
                    "built-in score. Rename it."
                )
        elif metric.better:
            known[metric.name] = known[metric.column] = f"val_{metric.column}"
    if found := known.get(text.removeprefix("val_")):
        return found
    if text.startswith("test_"):
        raise InputError(
            f"train.select_by={text} would choose the epoch on the test split, which would bias "
            f"the test scores. Use a validation score, such as {groups.BY_CIDER} or "
            f"{groups.BY_LOSS}."
        )
    hint = suggest(f"val_{text.removeprefix('val_')}", list(dict.fromkeys(known.values())))
    raise InputError(
        f"train.select_by={text} is not a validation score that can select an epoch. {hint}"
    )


def checked(settings: Mapping[str, object]) -> dict[str, Value]:
    """Checked settings by dotted path."""
    paths = {path_of(key): value for key, value in settings.items()}
    return {path: check(path, value) for path, value in paths.items()}


def given(experiment: Experiment) -> dict[str, Value]:
    """The settings that were spelled out when `experiment` was made."""
    return dict(experiment.__dict__["_given"])


def effective(experiment: Experiment) -> dict[str, Value]:
    """The full value of every setting that has an effect; equal for equivalent experiments."""
    return dict(experiment.__dict__["_effective"])


def is_neutral(experiment: Experiment, path: str) -> bool:
    """Whether the setting leaves a run as it was before the setting existed."""
    if (spec := SPECS.get(path)) is None:
        return False
    if path == RECIPE:  # it only gives other settings their values
        return True
    values = experiment.__dict__["_values"]
    neutral = values[SHORT_KEYS[spec.follows]] if spec.follows else spec.neutral
    return _number_for(path, values) == neutral


def listed_settings(experiment: Experiment) -> dict[str, Value]:
    """The effective settings that tell one configuration from another, in any release."""
    return {
        path: value
        for path, value in effective(experiment).items()
        if path in _ALWAYS_LISTED or not is_neutral(experiment, path)
    }


def components_of(experiment: Experiment, kind: type[_Component]) -> list[_Component]:
    """Its components of this kind, with a plug-in after its base. `hf:` encoders are left out."""
    return [used for used in experiment.__dict__["_components"] if isinstance(used, kind)]


def spectrogram_of(experiment: Experiment) -> Spectrogram:
    """The front end's preset, with the bands that the encoder or its base reads."""
    preset = groups.SPECTROGRAMS[experiment.frontend.preset]
    encoders = components_of(experiment, EncoderSpec)
    return preset._replace(bands=encoders[0].bands) if encoders else preset


def plugins_of(experiment: Experiment, *kinds: str) -> list[Component]:
    """The experiment's plug-ins of these kinds, or of all kinds if none is named."""
    own = (used for used in experiment.__dict__["_components"] if used.cls)
    return [used for used in own if used.kind in (kinds or KINDS)]


def selecting_metric(experiment: Experiment) -> MetricSpec | None:
    """The metric that chooses its epoch, if one does and the experiment has it."""
    column = experiment.__dict__["_effective"].get("train.select_by", "").removeprefix("val_")
    if (usual := find(MetricSpec, column)) and not usual.is_choice:
        return usual
    named = (each for each in components_of(experiment, MetricSpec) if each.column == column)
    return next((each for each in named if not _is_shadowed(each)), None)


def _is_shadowed(metric: MetricSpec) -> bool:
    """Whether it is a plug-in whose column is that of a built-in criterion."""
    return bool(metric.cls and (metric.column == "loss" or find(MetricSpec, metric.column)))


def selection_direction(experiment: Experiment) -> object:
    """`higher` or `lower`: which values of `train.select_by` are better. A plug-in may not say."""
    if (metric := selecting_metric(experiment)) is None:
        return "lower"
    return getattr(metric.cls, "better", None) if metric.cls else metric.better


def after_training(path: str, experiment: Experiment) -> bool:
    """Whether a setting only decodes or scores, so that no epoch's validation can see it."""
    group = path.partition(".")[0]
    if group in _GROUPS and group not in ("decode", "score"):
        return False
    chooses = selecting_metric(experiment)
    if chooses and (group == chooses.name or (path, chooses.name) == _SBERT):
        return False
    return group in ("decode", "score", *(m.name for m in components_of(experiment, MetricSpec)))


def options_of(experiment: Experiment, used: Component) -> dict[str, Value]:
    """The keyword arguments of a component's class."""
    return {path.partition(".")[2]: experiment.__dict__["_values"][path] for path in used.specs}


def resolve(size: str, *layers: Mapping[str, object]) -> Experiment:
    """The experiment at `size` with `layers` over it, later ones winning."""
    return _at(size, {p: v for layer in layers for p, v in with_preset(checked(layer)).items()})


def spelled(experiment: Experiment) -> dict[str, Value]:
    """The settings that its layers and their presets gave, and not its size or its recipe."""
    return dict(experiment.__dict__["_spelled"])


def respelled(experiment: Experiment, settings: dict[str, Value]) -> Experiment:
    """A new experiment of the same size, from settings that are already checked."""
    return _at(experiment.__dict__["_size"], settings)


def _at(size: str, settings: dict[str, Value]) -> Experiment:
    experiment, chosen = Experiment.__new__(Experiment), _laid_over(size, settings)
    experiment._settle(chosen, chosen)
    experiment.__dict__.update(_size=size, _spelled=settings)
    return experiment


def _laid_over(size: str, settings: Mapping[str, Value]) -> dict[str, Value]:
    """Whatever is spelled out wins over a recipe, and a recipe over the size."""
    return {**_checked_size(size), **recipe_values(settings, size), **with_own_pace(settings)}


def _follow_other_settings(values: dict[str, Value], chosen: Mapping[str, Value]) -> None:
    """Fill in the defaults that depend on other settings."""
    values["encoder.frozen"] = chosen.get("encoder.frozen", values["encoder.stored"])
    values["encoder.stored"] = values["encoder.stored"] and values["encoder.frozen"]
    encoder = find(EncoderSpec, values["encoder.name"])
    if encoder and values["encoder.weights"] in groups.PUBLISHED:
        values["encoder.weights"] = encoder.published
    if groups.reads_a_prefix(values):
        values["decoder.frozen"] = False
        if values["fusion.name"] in ("high", "low"):  # its own projector reads a single stage
            values["fusion.projection"] = chosen.get("fusion.projection", groups.NONE)
    if values["train.tokens"] == "characters":
        values["decode.max_tokens"] = chosen.get("decode.max_tokens", 120)
    if values["train.optimizer"] == "adamw":
        values["train.weight_decay"] = chosen.get("train.weight_decay", groups.ADAMW_DECAY)


@cache
def _checked_size(size: str) -> dict[str, Value]:
    return checked(SIZES[size])


def _number_for(path: str, values: Mapping[str, Value]) -> Value:
    """Its value, or that of the setting which it follows."""
    follows = SPECS[path].follows
    return values[SHORT_KEYS[follows] if follows and values[path] == follows else path]


def _has_effect(path: str, values: Mapping[str, Value]) -> bool:
    when = SPECS[path].when if path in SPECS else None
    return when is None or when(values)
