"""The checkpoints of a run's last two epochs, so that damage to one costs an epoch and no more."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor

from aac.training.checkpoint import load_tensors, save_tensors

LATEST, EARLIER = "checkpoint.safetensors", "checkpoint.earlier.safetensors"


class Found(NamedTuple):
    #: Empty where there is no whole checkpoint.
    tensors: dict[str, Tensor]
    notes: Any
    #: The files that were cut off or altered. They have been removed.
    damaged: list[str]


def save_epoch(folder: Path, tensors: Mapping[str, Tensor], notes: Any) -> None:
    on_cpu = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    if (folder / LATEST).exists():
        (folder / LATEST).replace(folder / EARLIER)
    save_tensors(folder / LATEST, on_cpu, {"notes": notes, "sha256": _digest(on_cpu, notes)})


def last_whole_epoch(folder: Path) -> Found:
    for half_written in folder.glob(".*"):
        with suppress(OSError):
            half_written.unlink()
    damaged: list[str] = []
    for path in (folder / name for name in (LATEST, EARLIER) if (folder / name).exists()):
        try:
            tensors, stored = load_tensors(path)
            if stored["sha256"] == _digest(tensors, stored["notes"]):
                return Found(tensors, stored["notes"], damaged)
        except (SafetensorError, ValueError, KeyError, TypeError):
            pass
        path.unlink()
        damaged.append(path.name)
    return Found({}, None, damaged)


def _digest(tensors: Mapping[str, Tensor], notes: Any) -> str:
    found = hashlib.sha256(json.dumps(notes).encode())
    for name, tensor in sorted(tensors.items()):
        found.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
        flat.view(tensor.shape).copy_(tensor)
        found.update(flat.view(torch.uint8).numpy().data)
    return found.hexdigest()
