"""`train.packed`: a training step that skips the captions' padding, with cheaper parts on a CPU."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aac.config.registry import only_with
from aac.models.frames import to_device
from aac.models.kernels import USES_ONEDNN, WideLinear, onednn_linear

#: The number of rows is a multiple of this, since each new shape costs a choice of kernels.
_ROWS = 32
_LEVELS = 2**16


@only_with("train.packed")
class Packing(NamedTuple):
    """The N of a batch's S × L positions that are computed: every real one, and a few more."""

    places: Tensor  # (N,)
    captions: int
    length: int

    @classmethod
    def of(cls, lengths: Tensor, total: int, device: torch.device) -> Self:
        padding = (torch.arange(total) >= lengths[:, None]).flatten()
        rows = -(-int(lengths.sum()) // _ROWS) * _ROWS
        return cls(to_device(padding.argsort(stable=True)[:rows], device), len(lengths), total)

    def pack(self, values: Tensor) -> Tensor:
        """From (S, L, …) to (1, N, …)."""
        return values.flatten(0, 1).index_select(0, self.places)[None]

    def unpack(self, values: Tensor) -> Tensor:
        """From (1, N, D) to (S, L, D), with zeros in the other places."""
        whole = values.new_zeros(self.captions * self.length, values.shape[2])
        return whole.index_copy_(0, self.places, values[0]).view(self.captions, self.length, -1)


@only_with("train.packed")
def use_quick_parts(module: nn.Module) -> None:
    """Swap in faster dropout and linear layers. Weight names and evaluation are unchanged."""
    for part in module.modules():
        if type(part) is nn.Dropout:
            part.__class__ = _QuickDropout
        elif type(part) in (nn.Linear, WideLinear):
            part.__class__ = _QuickLinear


@only_with("train.packed")
def attend_quickly(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, causal: bool, share: float
) -> Tensor:
    """With dropout, a CPU has no fused kernel, and torch's stand-in makes several more passes."""
    if not (queries.is_cpu and share):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, share, causal)
    scores = (queries * queries.shape[3] ** -0.5) @ keys.mT
    seen = torch.ones(scores.shape[2:], dtype=torch.bool).tril() if mask is None else mask
    scores = scores + torch.where(seen, 0.0, -torch.inf).to(scores.dtype)
    return dropout(scores.softmax(3), share) @ values


def dropout(values: Tensor, share: float) -> Tensor:
    """Dropout that uses 16 random bits per value on a CPU, where torch draws a double."""
    if not values.is_cpu:
        return functional.dropout(values, share)
    dropped = round(share * _LEVELS)
    kept = _kept(torch.randint(2**62, ()), values.numel(), dropped, values.dtype)
    return _Masked.apply(values, kept.view(values.shape), _LEVELS / (_LEVELS - dropped))


@torch.library.custom_op("aac::kept", mutates_args=())
def _kept(seed: Tensor, count: int, dropped: int, dtype: torch.dtype) -> Tensor:
    """Ones, with a zero `dropped` times in 65,536. As an operator, it is the same when compiled."""
    bits = np.random.SFC64(int(seed)).random_raw(-(-count // 4)).view(np.uint16)[:count]
    return torch.from_numpy((bits >= dropped).view(np.uint8)).to(dtype)


@_kept.register_fake
def _(seed: Tensor, count: int, dropped: int, dtype: torch.dtype) -> Tensor:
    return torch.empty(count, dtype=dtype)


class _Masked(torch.autograd.Function):
    """One pass each way. The scale stays out of the mask, since bf16 would round it."""

    @staticmethod
    def forward(context: Any, values: Tensor, kept: Tensor, scale: float) -> Tensor:
        context.save_for_backward(kept)
        context.scale = scale
        return torch.addcmul(values.new_zeros(()), values, kept, value=scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (kept,), zero = context.saved_tensors, gradient.new_zeros(())
        return torch.addcmul(zero, gradient, kept, value=context.scale), None, None


class _QuickDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training and self.p else input


class _QuickLinear(WideLinear):
    def forward(self, input: Tensor) -> Tensor:
        in_fp32 = input.is_cpu and not torch.is_autocast_enabled("cpu")
        if self.training and in_fp32 and USES_ONEDNN and not torch.compiler.is_compiling():
            rows = _OneDnnLinear.apply(input.flatten(0, -2), self.weight, self.bias)
            return rows.unflatten(0, input.shape[:-1])
        return super().forward(input)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        rows, weight = context.saved_tensors
        of_rows = onednn_linear(gradient, weight.T) if context.needs_input_grad[0] else None
        # The first operand is copied if it is transposed, so that is the narrower one.
        if gradient.shape[1] <= rows.shape[1]:
            return of_rows, onednn_linear(gradient.T, rows.T), gradient.sum(0)
        return of_rows, onednn_linear(rows.T, gradient.T).T, gradient.sum(0)
