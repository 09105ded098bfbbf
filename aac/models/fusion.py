"""LHDFF's low- and high-dimensional features (Sun et al., arXiv 2210.05037)."""

from itertools import pairwise

import torch
from torch import nn

from aac.config.registry import only_with
from aac.config.settings import NONE, Fusion
from aac.models.frames import Frames, to_device


class FeatureFusion(nn.Module):
    """From the trunk's blocks to what each decoder reads."""

    def __init__(self, settings: Fusion, block_widths: list[int], width: int) -> None:
        super().__init__()
        self.settings = settings
        last = len(block_widths)
        #: The trunk's blocks that `forward` takes, in order.
        self.blocks = {"high": [last], "low": [settings.tap]}.get(
            settings.name, [last, settings.tap]
        )
        #: The width of what the decoders read.
        self.width = block_widths[self.blocks[0] - 1] if settings.projection == NONE else width
        if settings.name != "low":
            self.high = _projection(settings, [block_widths[-1], settings.hidden, width])
        if settings.name != "high":
            self.low = _projection(settings, [block_widths[settings.tap - 1], width])

    def forward(self, blocks: list[Frames]) -> list[Frames]:
        name = self.settings.name
        if name == "low":
            return [Frames(self.low(blocks[0].values), blocks[0].lengths)]
        high = Frames(self.high(blocks[0].values), blocks[0].lengths)
        if name == "high":
            return [high]
        low = Frames(self.low(blocks[1].values), blocks[1].lengths)
        fused = fuse(low, high, self.settings.alignment)
        return [fused] if name == "fused" else [fused, high]


def _projection(settings: Fusion, widths: list[int]) -> nn.Module:
    """`widths` are those of LHDFF's layers."""
    if settings.projection == NONE:
        return nn.Identity()
    drop = settings.dropout
    if settings.projection == "linear":
        return nn.Sequential(nn.Dropout(drop), *_dense(widths[0], widths[-1], drop))
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in _dense(*pair, drop)))


def _dense(inputs: int, outputs: int, dropout: float) -> list[nn.Module]:
    # torch's default initialisation shrinks the activations at each layer, so use Kaiming's.
    linear = nn.Linear(inputs, outputs)
    nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
    nn.init.zeros_(linear.bias)
    return [linear, nn.ReLU(), nn.Dropout(dropout)]


@only_with("fusion.name", "fused", "dual")
def fuse(low: Frames, high: Frames, alignment: str) -> Frames:
    """x_low + x_high, with x_high brought to each clip's own x_low length."""
    position = torch.arange(low.values.shape[1])[None, :]  # (1, T′)
    long, short = low.lengths[:, None], high.lengths[:, None]  # (B, 1)
    if alignment == "upsample":
        source = position * short // long  # (B, T′): the frame of x_high for each frame of x_low
    elif alignment == "front":
        source = position - (long - short)
    else:
        source = position.expand(len(long), -1)
    present = to_device((source >= 0) & (source < short), low.values.device)
    source = to_device(source.clamp(0, high.values.shape[1] - 1), low.values.device)
    aligned = high.values.gather(1, source[:, :, None].expand_as(low.values))  # (B, T′, D)
    return Frames(low.values + aligned * present[:, :, None], low.lengths)
