"""`@plugin` registers a researcher's own encoder, decoder, loss term, augmentation or metric."""

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from aac.common.errors import InputError, as_one_message, suggest
from aac.common.source import note_imports
from aac.config.fields import Spec
from aac.config.frontends import Spectrogram, Waveform, checked_frontend
from aac.config.plugin_classes import check_class, options_in, stages_of, takes_augment
from aac.config.registry import HUB_PREFIX, KINDS, REGISTERED, Component, choices, registered

_Class = TypeVar("_Class", bound=type)
_Path = str | os.PathLike[str]
#: A cell that is run again makes a new class. The earlier ones then stand for it.
_DEFINED: WeakSet[type] = WeakSet()

#: The arguments of `plugin` that only these kinds take.
_ONLY_FOR = {
    "on": ("augment",),
    "input": ("encoder",),
    "weights": ("encoder", "decoder"),
    "pretrained_on": ("encoder",),
    "base": ("encoder", "decoder"),
}


@as_one_message()
def plugin(
    kind: str,
    *,
    files: _Path | Iterable[_Path] = (),
    environment: str | Iterable[str] = (),
    writes: str | Iterable[str] = (),
    on: str | None = None,
    input: Spectrogram | Waveform | None = None,
    weights: _Path | None = None,
    pretrained_on: str | Iterable[str] | None = None,
    base: str | None = None,
) -> Callable[[_Class], _Class]:
    """Make a class usable as an `"encoder"`, `"decoder"`, `"loss"`, `"augment"` or `"metric"`.

    The class, or its name, is then a value of `encoder`, `decoder`, `extra_loss`, `extra_augment`
    or `extra_metric`. Each keyword-only argument of its `__init__` is a setting,
    `ClassName.argument`.

    `files` names the files and folders that it reads, and `environment` the variables. Their
    content is part of its runs' key, as is that of a file which one of its settings names.
    `writes` names the arguments whose files it changes, such as a cache. Those do not count.

    An augmentation acts `on` the encoder's `"outputs"`, or else on the `"features"` that it reads.

    An encoder may read its own `input`. An encoder or a decoder may name its pretrained `weights`:
    a file, a folder or `hf:NAME`, whose local path it gets. `pretrained_on` names the corpora
    behind an encoder's. Or it builds on a built-in one, its `base`, which it gets as a module.
    """
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(
            f"@plugin needs a kind, as in @plugin('loss'). {suggest(str(kind), KINDS)}"
        )
    try:
        declared: dict[str, Any] = {
            "files": tuple(Path(file).expanduser() for file in _listed(files)),
            "environment": tuple(map(os.fspath, _listed(environment))),
            "writes": tuple(map(os.fspath, _listed(writes))),
        }
    except TypeError:
        raise InputError(
            "@plugin takes paths as files and names as environment and writes, as in "
            "@plugin('metric', files=['words.txt'], environment=['THRESHOLD'])."
        ) from None
    declared |= _checked(
        kind, on=on, input=input, weights=weights, pretrained_on=pretrained_on, base=base
    )

    @as_one_message()
    def register(cls: _Class) -> _Class:
        name = getattr(cls, "__name__", "")
        if not inspect.isclass(cls) or not name[:1].isupper():
            raise InputError(
                f"A plug-in must be a class whose name begins with a capital letter, and {name} "
                "is not."
            )
        if (known := plugin_named(name)) and known.cls.__module__ != cls.__module__:
            raise InputError(
                f"{cls.__module__} and {known.cls.__module__} both define the plug-in {name}. "
                "Rename one, or restart Python if you have moved the class."
            )
        if kind == "encoder":
            declared["stages"] = stages_of(cls, has_base="base" in declared)
            declared["masks"] = "input" not in declared or takes_augment(cls)
        options = options_in(cls, {k: declared[k] for k in ("base", "weights") if k in declared})
        check_class(kind, cls, declared)
        spec = KINDS[kind](name=name, cls=cls, options=options, **declared)
        if known:
            del REGISTERED[known.label]
        REGISTERED[spec.label] = spec
        _DEFINED.add(cls)
        note_imports(cls.__module__)
        return cls

    return register


def plugin_named(name: str) -> Component | None:
    return next((each for each in REGISTERED.values() if each.cls and each.name == name), None)


def _listed(given: _Path | Iterable[_Path]) -> Iterable[_Path]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _checked(kind: str, **arguments: Any) -> dict[str, Any]:
    """Check the arguments that were given, and return them as fields of the kind's spec."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if wrong := [name for name in given if kind not in _ONLY_FOR[name]]:
        kinds = " or ".join(map(repr, _ONLY_FOR[wrong[0]]))
        hint = " Declare a file that it reads with files=[...]." if wrong[0] == "weights" else ""
        raise InputError(f"@plugin({kind!r}) takes no `{wrong[0]}`, which is for {kinds}.{hint}")
    if given.get("on", "outputs") not in ("features", "outputs"):
        raise InputError(f"on={given['on']!r} is not possible. Use 'features' or 'outputs'.")
    if "base" in given:
        if others := [name for name in given if name != "base"]:
            raise InputError(
                f"@plugin takes base or {others[0]}, and not both: a built-in {kind} brings its "
                "own input and weights. Declare any further file with files=[...]."
            )
        given["base"] = checked_base(KINDS[kind], "base", given["base"])
    if "input" in given:
        given["input"] = checked_frontend(given["input"])
    if "weights" in given:
        given["weights"] = Spec("FILE", "").check("weights", given["weights"])
    if "pretrained_on" in given:
        named = given["pretrained_on"]
        several = named if isinstance(named, Iterable) and not isinstance(named, str) else [named]
        corpora = tuple(Spec("AudioSet", "").check("pretrained_on", each) for each in several)
        given["pretrained_on"] = corpora
    return given


def checked_base(kind: type[Component], key: str, value: object) -> str:
    """The name of a built-in encoder or decoder."""
    text = str(getattr(value, "__name__", value))
    if kind.kind == "encoder" and text.startswith(HUB_PREFIX) and text != HUB_PREFIX:
        return text
    if plugin_named(text):
        raise InputError(
            f"{key}={text} is a plug-in. To build on a plug-in, subclass it or use it as a "
            "submodule."
        )
    built_in = tuple(name for name in choices(kind) if not registered(kind)[name].cls)
    return str(Spec("", "", choices=built_in).check(key, text))


def name_of(value: object) -> object:
    """Classes become their names, and a list of them `A+B`. Anything else is left as it is."""
    if isinstance(value, list | tuple):
        return "+".join(str(name_of(part)) for part in value) or "none"
    if not inspect.isclass(value):
        return value
    known = plugin_named(value.__name__)
    if known is None or value not in _DEFINED:
        raise InputError(f"{value.__name__} is not a plug-in. Put @plugin(KIND) above its class.")
    return value.__name__
