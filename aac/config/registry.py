"""The registry of encoders, decoders, losses, augmentations and metrics, and that of stages.

A built-in one is registered by the spec that decorates it. The decorators are read from the source
and not by importing it, so planning loads no torch. Their arguments must therefore be literals.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, TypeVar
from urllib.parse import quote

from aac.common.machine import cache_folder
from aac.common.source import module_name, parse_without_docstrings, snapshot
from aac.config.fields import Spec, Value
from aac.config.frontends import Spectrogram, Waveform

HUB_PREFIX = "hf:"

_Target = TypeVar("_Target")


@dataclass(frozen=True, kw_only=True)
class Registered:
    kind: ClassVar[str]
    name: str
    #: Raise it when a release changes results. Runs that use it are then made anew.
    version: int = 1
    #: Its place among the choices of a setting, the columns of a table, or the steps of a run.
    order: float = 100
    #: `MODULE:NAME` of the class or function that it decorates.
    target: str = ""

    def __call__(self, target: _Target) -> _Target:
        return target

    @cached_property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def load(self) -> Any:
        return resolve_name(self.target)


@dataclass(frozen=True, kw_only=True)
class Component(Registered):
    #: The setting in which it is named.
    setting: ClassVar[str]
    #: Its own settings, `NAME.OPTION`, with their defaults. It gets them as keyword arguments.
    options: Mapping[str, Value] = field(default_factory=dict)
    #: The shared settings of its group that have an effect on it, such as `dropout`.
    settings: tuple[str, ...] = ()
    #: For a loss or an augmentation: the setting that turns it on, if it is not named in
    #: `extra_loss` or `extra_augment`. A number there is also a loss's weight.
    enabled_by: str = ""
    #: A plug-in's class, the files and variables that it reads, and its options that it writes to.
    cls: Any = None
    files: tuple[Path, ...] = ()
    environment: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    #: For a plug-in encoder or decoder: the built-in one that it builds on, or else its pretrained
    #: weights. Each is the default of its option of that name.
    base: str = ""
    weights: str = ""

    @cached_property
    def specs(self) -> dict[str, Spec]:
        return {f"{self.name}.{name}": Spec(value, "") for name, value in self.options.items()}

    @property
    def column(self) -> str:
        """Its name among metrics and losses: `WordCount` is `word_count`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self.name).lower()

    @property
    def is_choice(self) -> bool:
        """Whether its name is a value of its setting."""
        return not self.enabled_by


@dataclass(frozen=True, kw_only=True)
class EncoderSpec(Component):
    """It decorates an `AudioEncoder`, which is built from the `Encoder` settings and the bands."""

    kind, setting = "encoder", "encoder.name"
    #: How many stages it has, and the one that gives x_low by default. A plug-in with 0 stages
    #: has those of its base.
    stages: int = 1
    tap: int = 1
    #: Its published weights: a file's name, its MD5, and the Zenodo record that has it.
    checkpoint: str = ""
    md5: str = ""
    record: str = ""
    #: The value of `encoder.weights` that names them.
    published: str = "panns"
    #: Whether its weights were trained on AudioCaps' clips, as a part of AudioSet. None means that
    #: some were, and then `audioset_by_md5` has the files of which it is known.
    audioset: bool | None = False
    audioset_by_md5: Mapping[str, bool] = field(default_factory=dict)
    #: The mel bands that it reads of the sweep's front end.
    bands: int = 64
    #: For a family of `transformers` models, whose name is their `model_type`: the class of their
    #: feature extractor, and whether that gives the waveform. It is built from their configuration.
    extractor: str = ""
    waveform: bool = False
    #: For a plug-in: what it reads in place of the sweep's log-mel frames, whether SpecAugment
    #: reaches it, and the corpora that its default weights were trained on.
    input: Spectrogram | Waveform | None = None
    masks: bool = True
    pretrained_on: tuple[str, ...] = ()

    @property
    def is_choice(self) -> bool:
        return not self.extractor

    @property
    def path(self) -> Path:
        return cache_folder() / self.checkpoint

    @property
    def url(self) -> str:
        folder = os.environ.get("AAC_PANNS_URL") or f"{self.record}/files"
        return f"{folder.rstrip('/')}/{quote(self.checkpoint)}"


@dataclass(frozen=True, kw_only=True)
class DecoderSpec(Component):
    """It decorates a `CaptionDecoder`, built from the `Decoder` settings and a vocabulary size."""

    kind, setting = "decoder", "decoder.name"
    #: For a language model, whose name is its `model_type`: the default weights and tokenizer.
    base_model: str = ""
    #: Whether it is the one that `hf:NAME` builds, which is then its only name.
    from_hub: bool = False

    @property
    def is_choice(self) -> bool:
        return not self.from_hub


@dataclass(frozen=True, kw_only=True)
class LossSpec(Component):
    """It decorates a module that is built from a `LossSetup` and called with a `ForwardPass`."""

    kind, setting = "loss", "train.extra_loss"
    #: The random stream of its initial weights, if that is not its name.
    stream: str = ""


@dataclass(frozen=True, kw_only=True)
class AugmentSpec(Component):
    """It decorates a class that is built from the `Augment` settings.

    That is called with `Examples` and a random generator of its own, and returns `Examples`.
    """

    kind, setting = "augment", "train.extra_augment"
    #: Whether it augments the encoder's input features or the encoder's outputs.
    on: Literal["features", "outputs"] = "outputs"


@dataclass(frozen=True, kw_only=True)
class MetricSpec(Component):
    """It decorates a function from `Candidates` to a `Score`, or to several by name."""

    kind, setting = "metric", "score.extra_metric"
    heading: str = ""
    #: None for a statistic by which no system is best.
    better: Literal["higher", "lower"] | None = "higher"
    #: Whether it is computed on request, for every run, or also after each epoch on validation.
    when: Literal["on request", "always", "each epoch"] = "on request"
    #: Whether the corpus score comes from counts pooled over clips, and is not the clips' mean.
    pooled: bool = False
    #: Whether it knows English words, and so means nothing for captions scored by characters.
    english: bool = False
    #: The other metrics that it is computed from.
    uses: tuple[str, ...] = ()
    #: The fields of a signature that name the neural models behind it.
    models: tuple[str, ...] = ()

    @property
    def is_choice(self) -> bool:
        return self.when == "on request"


@dataclass(frozen=True, kw_only=True)
class StageSpec(Registered):
    """It decorates a `Job`."""

    kind = "stage"
    #: What a listing calls one of its results.
    noun: str
    #: On a trial's device, on a thread of the driver, or as CPU tasks before any trial.
    runs_on: Literal["device", "driver", "tasks"] = "device"
    #: Whether runs share its steps. Such a step is run only for another step that reads it.
    shared: bool = False
    #: The stage in whose folder its steps lie.
    inside: str = ""


def only_with(setting: str, *values: Value, version: int = 1) -> Callable[[_Target], _Target]:
    """Mark code that a step runs only where its key has this setting, with one of these values.

    An edit to it then leaves other runs alone. `KIND plug-in` stands for a plug-in of that kind,
    and `KIND component` for any one of that kind.
    """
    return lambda target: target


KINDS: dict[str, type[Component]] = {
    each.kind: each for each in (EncoderSpec, DecoderSpec, LossSpec, AugmentSpec, MetricSpec)
}
#: The kinds that run in a trial. A metric runs beside the driver.
TRAINED_KINDS = tuple(kind for kind in KINDS if kind != MetricSpec.kind)


def literal_arguments(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    return list(map(ast.literal_eval, call.args)), named


def _declared() -> Iterator[Registered]:
    classes = {each.__name__: each for each in (*KINDS.values(), StageSpec)}
    for path, text in snapshot().items():
        decorates = re.search(rb"^@\w+Spec\(", text, re.MULTILINE)
        for node in parse_without_docstrings(text).body if decorates else ():
            for call in getattr(node, "decorator_list", ()):
                if isinstance(call, ast.Call) and (kind := classes.get(ast.unparse(call.func))):
                    target = f"{module_name(path)}:{vars(node)['name']}"
                    yield kind(target=target, **literal_arguments(call)[1])


BUILT_IN = sorted(_declared(), key=lambda each: each.order)
#: By label. `@plugin` adds to it.
REGISTERED = {each.label: each for each in BUILT_IN if isinstance(each, Component)}
STAGES = {each.name: each for each in BUILT_IN if isinstance(each, StageSpec)}

_Component = TypeVar("_Component", bound=Component)


def registered(kind: type[_Component]) -> dict[str, _Component]:
    return {each.name: each for each in REGISTERED.values() if isinstance(each, kind)}


def find(kind: type[_Component], name: object) -> _Component | None:
    if kind is DecoderSpec and str(name).startswith(HUB_PREFIX):
        name = _PREFIX_DECODER
    found = REGISTERED.get(f"{kind.kind} {name}")
    return found if isinstance(found, kind) else None


def choices(kind: type[Component]) -> tuple[str, ...]:
    return tuple(name for name, each in registered(kind).items() if each.is_choice)


def usual_tap(encoder: str) -> int:
    return spec.tap if (spec := find(EncoderSpec, encoder)) else 1


#: The built-in encoders that `aac fetch` has weights for, and the families that `hf:` takes.
FETCHABLE = {name: each for name, each in registered(EncoderSpec).items() if each.checkpoint}
AUDIO_FAMILIES = {name: each for name, each in registered(EncoderSpec).items() if each.extractor}
LANGUAGE_MODELS = {name: each for name, each in registered(DecoderSpec).items() if each.base_model}
_PREFIX_DECODER = next(name for name, each in registered(DecoderSpec).items() if each.from_hub)


def is_language_model(decoder: str) -> bool:
    """Whether it is a `transformers` model, with its own embedding and vocabulary layer."""
    return decoder in LANGUAGE_MODELS or decoder.startswith(HUB_PREFIX)
