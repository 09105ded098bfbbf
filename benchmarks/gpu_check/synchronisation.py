"""No training step or beam step may wait for the device, but a self-critical one for its reward."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from aac.config.settings import SELF_CRITICAL
from aac.models.beam import Beam
from aac.training import self_critical
from aac.training.audio_inputs import AudioInputs
from aac.training.captioning import rules_of
from benchmarks.gpu_check.cases import DROPOUT
from benchmarks.gpu_check.workspace import Settings, Workspace

_READS = {"_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select"}


class _RefusingReads(TorchDispatchMode):
    """For a CPU: what is computed from the weights would be on a GPU, and may not be read.

    It sees `item()`, `bool()` and the like, and none of the copies between host and device.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self._on_device = WeakIdKeyDictionary(dict.fromkeys(weights))

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operation(*args, **(kwargs or {}))
        if any(tensor in self._on_device for tensor in _tensors((args, kwargs))):
            if operation.overloadpacket.__name__ in _READS:
                raise RuntimeError(f"{operation} would be a synchronizing operation on a GPU")
            self._on_device.update(dict.fromkeys(_tensors(result)))
        return result


def _tensors(nested: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, Tensor)]


@contextmanager
def refusing_to_wait(space: Workspace, model: nn.Module) -> Iterator[None]:
    if not space.gpu:
        with _RefusingReads(model.parameters()):
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def a_wait_is_noticed(space: Workspace) -> str:
    """Or the other checks of this kind would pass whatever a step does."""
    layer = nn.Linear(2, 2).to(space.hardware().device)
    waits: dict[str, Callable[[Tensor], object]] = {"item()": Tensor.item, "bool()": bool}
    for name, wait in waits.items():
        try:
            with refusing_to_wait(space, layer):
                wait(layer.weight.sum())
        except RuntimeError as error:
            if "synchronizing" in str(error):
                continue
            raise
        raise AssertionError(f"{name} of a tensor on the device went unnoticed")
    return "by torch's sync debug mode" if space.gpu else "by tracing what the weights flow into"


def no_step_waits(space: Workspace, settings: Settings, precision: str, batch_count: int) -> str:
    trainer, vocabulary = space.trainer({**settings, **DROPOUT}, precision)
    batches = trainer.batches(1)[:batch_count]
    trainer.run_steps(1, batches)  # cuDNN's tuning does wait, once for each shape
    hear = AudioInputs(trainer.model, trainer.data.features, trainer.hardware.device)
    loaded = hear.load([0, 1])
    assert loaded[0].values.is_pinned() or not space.gpu, "a batch is not in pinned memory"
    rules = rules_of(trainer.experiment.decode, vocabulary)
    with refusing_to_wait(space, trainer.objective), _waits_for_rewards(space) as waits:
        trainer.run_steps(1, batches)
        with torch.no_grad():
            beam = Beam(trainer.model.eval(), hear(loaded), vocabulary.special, 3, 30, rules)
            for length in (1, 2, 3):
                beam.step(length)
    expected = len(batches) if trainer.experiment.train.objective == SELF_CRITICAL else 0
    assert waits.call_count == expected, f"{waits.call_count} waits in {len(batches)} steps"
    return f"in {trainer.hardware.precision}"


def _waits_for_rewards(space: Workspace) -> Any:
    """Lets the drawn captions reach the host, and counts how often they do."""
    fetch = self_critical.on_host

    def allowed(drawn: Tensor, end: int) -> list[list[int]]:
        if space.gpu:
            torch.cuda.set_sync_debug_mode("default")
        captions = fetch(drawn, end)
        if space.gpu:
            torch.cuda.set_sync_debug_mode("error")
        return captions

    return patch.object(self_critical, "on_host", side_effect=allowed)
