"""Activation checkpointing: drop a region's activations, and compute them again for its gradients.

The autograd graph stays the one that the plain forward pass builds, so every sum keeps its order
and the gradients are the same bit for bit. A batch is never split, as that would change the order.
"""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten
from torch.utils.checkpoint import checkpoint

_Function = Callable[..., Any]
_TORCH_BLOCKS = (nn.Sequential, nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)


def checkpoint_activations(module: nn.Module, compiled: bool = False) -> None:
    """Checkpoint each region of a model, after any compiling. The weights keep their names.

    A built-in module names the method that makes a region in `region` or `recurrent_region`.
    """
    if getattr(module, "wraps_plugin", False):
        _checkpoint_plugin(module.get_submodule("module"), compiled)
    elif region := getattr(module, "region", None):
        in_steps = getattr(module, "in_steps", False) and not compiled
        _wrap(module, region, _step_by_step if in_steps else _whole)
    elif region := getattr(module, "recurrent_region", None):
        _wrap(module, region, _attention_step)
    elif _is_hub(module, "Wav2Vec2FeatureEncoder"):
        _wrap(module, "forward", _whole)
    elif _is_hub(module, "GradientCheckpointingLayer"):
        _wrap(module, "forward", _with_own_cache)
    else:
        for child in module.children():
            checkpoint_activations(child, compiled)


def _checkpoint_plugin(module: nn.Module, compiled: bool) -> None:
    """Only what is known to give the same result twice: a user's code may keep state anywhere."""
    allowed = getattr(module, "checkpointable", None)
    if allowed is False:
        return
    if _holds_built_in(module) and all(map(_is_unchanged, module.modules())):
        checkpoint_activations(module, compiled)
    elif any(map(_holds_built_in, module.modules())):  # its masks and cache last for one pass
        for child in module.children():
            _checkpoint_plugin(child, compiled)
    elif allowed is True or _is_library_block(module):
        _wrap(module, "forward", _unless_stateful)
    else:
        for child in module.children():
            _checkpoint_plugin(child, compiled)


def _holds_built_in(module: nn.Module) -> bool:
    """Whether it is the base of a plug-in."""
    return getattr(module, "holds_built_in", False)


def _is_unchanged(layer: nn.Module) -> bool:
    """Whether a layer of a plug-in's base is still free of the user's code."""
    ours = type(layer).__module__.startswith(("aac.", "torch.nn.", "transformers."))
    hooked = layer._forward_hooks or layer._forward_pre_hooks
    return ours and not hooked and getattr(layer, "checkpointable", True)


def _is_library_block(module: nn.Module) -> bool:
    """Whether it holds no code of the user's, and leaves its input as it is."""
    parts = list(module.modules())
    if not all(map(_is_library_layer, parts)):
        return False
    if _is_hub(module, "GradientCheckpointingLayer"):
        return True
    if [part for part in parts if isinstance(part, _TORCH_BLOCKS)] != [module]:
        return False  # inner blocks make smaller regions
    first = next(part for part in parts if not list(part.children()))
    return bool(list(first.parameters()))  # a layer with weights never works in place


def _is_library_layer(layer: nn.Module) -> bool:
    activation = vars(layer).get("activation")
    return (
        type(layer).__module__.startswith(("torch.nn.modules.", "transformers."))
        and (not callable(activation) or activation in (nn.functional.relu, nn.functional.gelu))
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and getattr(layer, "checkpointable", True)
    )


def _is_hub(module: nn.Module, name: str) -> bool:
    """Whether it is of this `transformers` class, which takes seconds to import."""
    return type(module).__module__.startswith("transformers.") and any(
        kind.__name__ == name for kind in type(module).__mro__
    )


def _wrap(module: nn.Module, method: str, how: _Function) -> None:
    plain = getattr(module, method)
    if getattr(plain, "checkpoints", False):  # a module that has several parents
        return

    def run(*args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled():  # self-critical training is in evaluation mode
            return how(module, plain, *args, **kwargs)
        return plain(*args, **kwargs)

    vars(run)["checkpoints"] = True
    setattr(module, method, run)


def _whole(module: nn.Module, plain: _Function, /, *args: Any, **kwargs: Any) -> Any:
    leaves, layout = tree_flatten((args, kwargs))
    before, passes = _copied(_state(module)), count()

    def run(_: Tensor | None, *given: Any) -> Any:
        args, kwargs = tree_unflatten(given, layout)
        with _as_before(module, before) if next(passes) else nullcontext():
            return plain(*args, **kwargs)

    # torch restores the generators of the devices that it finds among positional arguments.
    return checkpoint(run, next(module.parameters(), None), *leaves, use_reentrant=False)


def _step_by_step(block: Any, _: _Function, maps: Tensor, *padding: Any) -> Tensor:
    """Each step is computed again from the block's input, which has one channel.

    The first block's maps are the largest of a model. As one region it would hold six of them at
    once, and this way it holds three.
    """
    steps, passed = block.steps(*padding), [maps]

    def run(index: int, first_pass: list[Tensor], start: Tensor) -> Tensor:
        return steps[index](first_pass.pop() if first_pass else _unsaved(steps[:index], start))

    for index in range(len(steps)):
        passed = [_whole(block, partial(run, index, passed), maps)]
    return passed[0]


def _unsaved(steps: Sequence[Callable[[Tensor], Tensor]], maps: Tensor) -> Tensor:
    """With the kernels of a training pass, which `no_grad` might change, and nothing saved."""
    with torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0)):
        for step in steps:
            maps = step(maps)
    return maps


def _with_own_cache(module: nn.Module, plain: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """A layer appends to its key-value cache, so each pass gets its own copy of the empty one.

    Training reads whole captions, and never reads the cache.
    """
    cache = sys.modules["transformers.cache_utils"].Cache

    def run(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(cache, deepcopy, (args, kwargs))
        return plain(*args, **kwargs)

    return _whole(module, run, *args, **kwargs)


def _attention_step(module: nn.Module, plain: _Function, hidden: Tensor, state: Any) -> Any:
    # The state will hold later steps' graph: a cycle that no collector frees after a failed step.
    return _whole(module, plain, hidden, replace(state, hidden=None))


def _unless_stateful(module: nn.Module, plain: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """An argument such as a cache, a list or a generator may have changed by the second pass."""
    if _is_immutable((*args, *kwargs.values())):
        return _whole(module, plain, *args, **kwargs)
    return plain(*args, **kwargs)


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, Tensor | int | float | str | None)


class _State(NamedTuple):
    """What a forward pass changes, besides torch's generators, which `checkpoint` restores."""

    buffers: list[dict[str, Tensor | None]]
    numpy: Any
    python: Any


def _state(module: nn.Module) -> _State:
    buffers = [dict(part._buffers) for part in module.modules()]
    return _State(buffers, np.random.get_state(), random.getstate())


def _copied(state: _State) -> _State:
    return state._replace(buffers=tree_map_only(Tensor, torch.clone, state.buffers))


@contextmanager
def _as_before(module: nn.Module, before: _State) -> Iterator[None]:
    """A later pass works on copies, so that batch norm counts each batch once."""
    now = _state(module)
    _restore(module, _copied(before))
    try:
        yield
    finally:
        _restore(module, now)


def _restore(module: nn.Module, state: _State) -> None:
    for part, buffers in zip(module.modules(), state.buffers, strict=True):
        part._buffers.update(buffers)
    np.random.set_state(state.numpy)
    random.setstate(state.python)
