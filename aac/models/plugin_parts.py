"""What the adapters around plug-in encoders and decoders share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from aac.common.errors import InputError
from aac.config.experiment import Experiment, options_of
from aac.config.registry import Component
from aac.models.seeds import preserved_generators, seed_torch
from aac.store.plugin_inputs import PLUGIN_WEIGHTS, locate_weights

#: For the `encoder` and the `decoder`, where they are `transformers` models: their `config.json`.
#: Under `PLUGIN_WEIGHTS`, where each plug-in's pretrained weights were found.
Configs = Mapping[str, Mapping[str, Any]]


def keyword_arguments(experiment: Experiment, own: Component, configs: Configs) -> dict[str, Any]:
    options: dict[str, Any] = options_of(experiment, own)
    if own.base:
        del options["base"]
    if own.weights:
        found = configs[PLUGIN_WEIGHTS][own.name]
        options["weights"] = locate_weights(own, options["weights"], **found)
    return options


@contextmanager
def own_stream() -> Iterator[None]:
    """Use a separate random stream, so the plug-in does not change other parts' initialisation."""
    with preserved_generators():
        seed_torch(int(torch.randint(2**31, ())), "plug-in")
        yield


def names_of_weights(module: nn.Module, base: nn.Module, weights: list[nn.Parameter]) -> set[str]:
    """What `module` calls the `weights` of its `base`, which it may have changed or added to."""
    if base not in module.modules():
        raise InputError(
            f"{type(module).__name__} does not keep its base as a submodule, so the base would be "
            "neither trained nor saved. Assign it in __init__, as in `self.base = base`."
        )
    known = set(weights)
    return {name for name, weight in module.named_parameters() if weight in known}


def described(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if type(value) in (list, tuple):
        return f"a {type(value).__name__} of {len(value)}"  # type: ignore[arg-type]
    return type(value).__name__
