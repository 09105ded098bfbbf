"""Build `transformers` models from their configuration, and load their weights strictly."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from aac.common.errors import InputError, listed
from aac.common.hub import quiet_transformers


def configuration(stored: Mapping[str, Any], **changes: Any) -> Any:
    kind: Any = transformers.CONFIG_MAPPING[stored["model_type"]]
    return kind.from_dict({**stored, **changes, "dtype": "float32"})


def cache_argument(model: Any) -> str:
    """A model that has only the older name ignores an argument with the newer one."""
    arguments = signature(model.base_model.forward).parameters
    return "cache" if "cache" in arguments else "past_key_values"


def load_hub_weights(
    module: nn.Module, whole: Any, folder: Path, part: str = "", new: tuple[str, ...] = ()
) -> None:
    """Fill `module` from the submodule `part` of the model class `whole` stored in `folder`.

    Only keys that hold one of `new` may be absent there; they keep their values.
    """
    loaded, absent = read_hub_model(whole, module.config, folder, part, new)
    stored, own = loaded.state_dict(), module.state_dict()
    module.load_state_dict({key: (own if key in absent else stored)[key] for key in own})


@quiet_transformers()
def read_hub_model(
    whole: Any, config: Any, folder: Path, part: str = "", new: tuple[str, ...] = ()
) -> tuple[Any, set[str]]:
    """That submodule itself, and which of its keys were absent."""
    remedy = "Name a complete checkpoint of this architecture."
    try:
        loaded, report = whole.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            use_kernels=False,  # they would be fetched from the hub
            output_loading_info=True,
        )
    except Exception as error:  # a cut-off file and a wrong shape raise unrelated types
        raise InputError(f"The weights in {folder} do not load: {error} {remedy}") from error
    prefix = f"{part}." if part else ""
    absent = {key.removeprefix(prefix) for key in report["missing_keys"] if key.startswith(prefix)}
    if lacking := sorted(key for key in absent if not any(mark in key for mark in new)):
        raise InputError(f"The weights in {folder} lack {listed(lacking, 3)}. {remedy}")
    return loaded.get_submodule(part), absent
