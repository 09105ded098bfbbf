"""`Experiment`: all that can change a result, apart from the corpus and the seed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, get_type_hints

from aac.config import settings as groups
from aac.config.errors import InputError, nearest
from aac.config.fields import Spec, Value
from aac.config.sizes import SIZES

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
}
_SHORT_BY_PATH = {path: key for key, path in SHORT_KEYS.items()}
_SPELLINGS = {"lambda_": "lambda", "λ": "lambda", "M": "m"}


@dataclass(frozen=True, init=False, repr=False)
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
    decode: groups.Decode

    def __init__(self, settings: Mapping[str, object] | None = None, /, **short: object) -> None:
        given = checked({**(settings or {}), **short})
        values = {path: given.get(path, spec.default) for path, spec in SPECS.items()}
        self.__dict__.update(_given=given, _values=values)
        for name, group in _GROUPS.items():
            self.__dict__[name] = group(*(values[path] for path in _PATHS[name]))

    def __repr__(self) -> str:
        return f"Experiment({self.__dict__['_given']!r})"


_GROUPS: dict[str, Any] = get_type_hints(Experiment)
SPECS: dict[str, Spec] = {
    f"{name}.{field.name}": field.metadata["spec"]
    for name, group in _GROUPS.items()
    for field in fields(group)
}
_PATHS = {name: [path for path in SPECS if path.startswith(f"{name}.")] for name in _GROUPS}


def path_of(key: str) -> str:
    """The dotted path that a key names."""
    key = _SPELLINGS.get(key, key)
    path = SHORT_KEYS.get(key, key)
    if path in SPECS:
        return path
    # A bare "dropout" is nearer to "encoder.dropout" than to anything spelled like it.
    endings = [known for known in SPECS if known.endswith(f".{key}")]
    hint = "' or '".join(endings) or nearest(str(key), [*SHORT_KEYS, *SPECS])
    raise InputError(
        f"There is no setting '{key}'. Did you mean '{hint}'? The short keys are "
        f"{', '.join(SHORT_KEYS)}; docs/settings.md lists the dotted paths."
    )


def key_of(path: str) -> str:
    """The name under which a setting appears in tables: its short key, if it has one."""
    return _SHORT_BY_PATH.get(path, path)


def checked(settings: Mapping[str, object]) -> dict[str, Value]:
    """Settings by dotted path, each in its own type and within its limits."""
    paths = {path_of(key): value for key, value in settings.items()}
    return {path: SPECS[path].check(key_of(path), value) for path, value in paths.items()}


def given(experiment: Experiment) -> dict[str, Value]:
    """The settings that were spelled out when `experiment` was made."""
    return dict(experiment.__dict__["_given"])


def effective(experiment: Experiment) -> dict[str, Value]:
    """The full value of every setting that has an effect; equal for equivalent experiments."""
    values = experiment.__dict__["_values"]
    return {
        path: values[path] for path, spec in SPECS.items() if spec.when is None or spec.when(values)
    }


def resolve(size: str, *layers: Mapping[str, object]) -> Experiment:
    """The experiment at `size` with `layers` over it, later ones winning, checked as a whole."""
    merged = dict(SIZES[size])
    for layer in layers:
        merged |= checked(layer)
    experiment = Experiment(merged)
    _check_together(experiment)
    return experiment


def _check_together(experiment: Experiment) -> None:
    decoder, encoder = experiment.decoder, experiment.encoder
    if decoder.width % decoder.heads:
        divisors = [n for n in range(1, decoder.width + 1) if decoder.width % n == 0]
        heads = min(divisors, key=lambda n: abs(n - decoder.heads))
        raise InputError(
            f"decoder.heads={decoder.heads} does not divide decoder.width={decoder.width}. "
            f"The nearest valid choice is decoder.heads={heads}."
        )
    if encoder.weights == groups.PUBLISHED and encoder.width != groups.Encoder.width:
        raise InputError(
            f"The PANNs weights need encoder.width={groups.Encoder.width}, not {encoder.width}. "
            f"Use that width, or encoder.weights={groups.SCRATCH}."
        )
