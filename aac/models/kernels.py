"""What a beam step spends its time in, with the ways that are faster on a CPU.

Training and GPUs take torch's usual ones. The results differ by rounding only.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

#: It adds the bias in the same pass, and unlike MKL it uses AVX-512 on AMD's CPUs too.
USES_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
#: Under this many multiplications, choosing oneDNN's method for a new shape does not pay.
_LARGE = 2**23


def _decodes_on_cpu(values: Tensor) -> bool:
    return values.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def onednn_linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")


class WideLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if USES_ONEDNN and _decodes_on_cpu(input) and input.numel() * self.out_features >= _LARGE:
            return onednn_linear(input, self.weight, self.bias)
        return super().forward(input)


def extend(past: Tensor, rows: Tensor | None, new: Tensor) -> Tensor:
    """Those rows of a cache (rows, heads, positions, width), or all, and then the new positions."""
    if rows is None or not _decodes_on_cpu(new):
        return torch.cat([past if rows is None else past.index_select(0, rows), new], 2)
    # With the positions outermost in memory, the rows are picked straight into their place.
    past, new = past.movedim(2, 0), new.movedim(2, 0)
    whole = new.new_empty(len(past) + len(new), *new.shape[1:])
    torch.index_select(past, 1, rows, out=whole[: len(past)])
    whole[len(past) :] = new
    return whole.movedim(0, 2)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, causal: bool, dropout: float
) -> Tensor:
    """Scaled dot-product attention over (rows, heads, positions, width)."""
    if causal or dropout or not _decodes_on_cpu(queries):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, dropout, causal)
    # The fused kernel is made for many queries, and here a row has one, or one per hypothesis.
    queries = queries * queries.shape[3] ** -0.5
    if mask is None and queries.shape[2] == 1:
        queries, keys, values = (each.movedim(2, 0) for each in (queries, keys, values))
        return ((queries * keys).sum(3, keepdim=True).softmax(0) * values).sum(0)[:, :, None]
    scores = queries @ keys.mT
    if mask is not None:
        scores += torch.where(mask, 0.0, -torch.inf)
    return scores.softmax(3) @ values
