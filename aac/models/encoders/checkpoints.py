"""Strict loading of an encoder's checkpoint: a mismatch never trains from scratch in silence."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from aac.common.errors import InputError, listed
from aac.config.registry import only_with

_FRONT_END = ("spectrogram_extractor.", "logmel_extractor.")


@only_with("encoder.weights")
def load_checkpoint(trunk: nn.Module, path: Path, head: tuple[str, ...]) -> None:
    """Every tensor must be the trunk's, the front end's, or have a prefix in `head`."""
    remedy = "Name the published checkpoint of this encoder, or set encoder.weights=scratch."
    try:
        with torch.serialization.safe_globals(_numpy_arrays()):
            stored = _state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # torch raises a different type for each way a file can be wrong
        raise InputError(
            f"{path} is not a checkpoint or state dict, or is cut off "
            f"({type(error).__name__}). {remedy}"
        ) from error
    # The 16 and 8 kHz checkpoints differ from the 32 kHz one only in their front end.
    basis = stored.get("spectrogram_extractor.stft.conv_real.weight")
    if basis is not None and (window := basis.shape[-1]) != 1024:
        raise InputError(
            f"{path} is a {32 * window / 1024:g} kHz checkpoint (its window is {window} samples), "
            f"but only the 32 kHz checkpoints match this encoder's log-mel front end. {remedy}"
        )
    tensors = {key: value for key, value in stored.items() if not key.startswith(_FRONT_END + head)}
    needed = trunk.state_dict()
    problems = {
        "lacks": [key for key in needed if key not in tensors],
        "also has": [key for key in tensors if key not in needed],
        "has a different shape for": [
            key for key in needed if key in tensors and tensors[key].shape != needed[key].shape
        ],
    }
    if found := [f"{what} {listed(keys, 3)}" for what, keys in problems.items() if keys]:
        raise InputError(
            f"{path} does not fit {type(trunk).__name__}: it {'; it '.join(found)}. {remedy}"
        )
    if broken := [key for key, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise InputError(f"{path} has NaN or infinite values in {listed(broken, 3)}. {remedy}")
    trunk.load_state_dict(tensors)


def _state_dict(content: Any) -> dict[str, Tensor]:
    """From a checkpoint as PANNs publishes it, or from a plain state dict."""
    stored = content.get("model", content.get("state_dict", content))
    if not all(isinstance(tensor, Tensor) for tensor in stored.values()):
        raise TypeError("not every value is a tensor")
    # DataParallel, which PANNs trains with, puts this before every name.
    named = {key.removeprefix("module."): tensor for key, tensor in stored.items()}
    return {key.replace(".scale_layer", ".gamma"): tensor for key, tensor in named.items()}


def _numpy_arrays() -> list[Any]:
    """PANNs' training script, which ConvNeXt's follows, also saves its sampler's arrays."""
    makers: Any = np.zeros(0).__reduce__()[0], np.int64().__reduce__()[0]
    as_in_numpy_1 = [(each, f"numpy.core.multiarray.{each.__name__}") for each in makers]
    kinds = {type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"]}
    return [np.ndarray, np.dtype, *makers, *as_in_numpy_1, *kinds]
