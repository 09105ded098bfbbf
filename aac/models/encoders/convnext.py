"""ConvNeXt-Tiny for audio (Pellegrini et al., arXiv 2306.00830), under its checkpoints' names.

The maps are (B, T, F, C) throughout. Every convolution reads zeros behind each clip, which is what
a lone clip's edge looks like.
"""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from aac.config.registry import EncoderSpec
from aac.config.settings import Encoder
from aac.models.encoders.base import AudioEncoder, Augmenter, at_least, normalise_bands
from aac.models.encoders.checkpoints import load_checkpoint
from aac.models.frames import Frames, length_mask

_DEPTHS = (3, 3, 9, 3)
#: The side of the stem's patches, and its padding at each end of a clip.
_PATCH = 4
#: The fewest frames that leave one after the stem and three halvings.
_SHORTEST = 24


class ChannelsLastConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _norm(channels: int) -> nn.LayerNorm:
    return nn.LayerNorm(channels, eps=1e-6)


class ConvNextBlock(nn.Module):
    region = "forward"

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.dwconv = ChannelsLastConv(channels, channels, 7, padding=3, groups=channels)
        self.norm = _norm(channels)
        self.pwconv1 = nn.Linear(channels, 4 * channels)
        self.pwconv2 = nn.Linear(4 * channels, channels)
        # The original's 1e-6 leaves a block idle for much of a short training from scratch.
        self.gamma = nn.Parameter(torch.ones(channels))

    def forward(self, maps: Tensor, padding: Tensor) -> Tensor:
        # maps: (B, T, F, C); padding: (B, T, 1, 1), true behind each clip
        mixed = self.norm(self.dwconv(maps.masked_fill(padding, 0)))
        return maps + self.gamma * self.pwconv2(nn.functional.gelu(self.pwconv1(mixed)))


@EncoderSpec(
    name="convnext_tiny",
    order=101,
    stages=4,
    tap=3,
    bands=224,
    settings=("width", "weights"),
    checkpoint="convnext_tiny_465mAP_BL_AC_70kit.pth",
    md5="0688ae503f5893be0b6b71cb92f8b428",
    record="https://zenodo.org/records/8020843",
    published="published",
    audioset=None,
    audioset_by_md5={
        "0688ae503f5893be0b6b71cb92f8b428": False,
        "f6f57c87b7eb664a23ae8cad26eccaa0": False,  # convnext_tiny_465mAP_BL_AC_75kit.pth
        "e069ecd1c7b880268331119521c549f2": True,  # convnext_tiny_471mAP.pth
    },
)
class ConvNeXtTiny(AudioEncoder):
    def __init__(self, settings: Encoder, bands: int) -> None:
        super().__init__()
        self.widths = widths = [settings.width * 3 // 2 * 2**n for n in range(len(_DEPTHS))]
        self.bn0 = nn.BatchNorm2d(bands)
        stem = ChannelsLastConv(1, widths[0], _PATCH, stride=_PATCH, padding=(_PATCH, 0))
        self.downsample_layers = nn.ModuleList([nn.Sequential(stem, _norm(widths[0]))])
        self.downsample_layers.extend(
            nn.Sequential(_norm(inputs), ChannelsLastConv(inputs, outputs, 2, stride=2))
            for inputs, outputs in pairwise(widths)
        )
        self.stages = nn.ModuleList(
            nn.ModuleList(ConvNextBlock(width) for _ in range(depth))
            for width, depth in zip(widths, _DEPTHS, strict=True)
        )

    def forward(
        self, features: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        normalised = normalise_bands(self.bn0, at_least(features, _SHORTEST))
        values, lengths = augment(normalised) if augment else normalised
        maps, outputs = values[:, :, :, None], []
        for index in range(max(wanted)):  # later stages are never computed
            maps = self.downsample_layers[index](maps)
            lengths = lengths // 2 if index else lengths // _PATCH + 2
            padding = ~length_mask(lengths, maps.shape[1], maps.device)[:, :, None, None]
            for block in self.stages[index].children():
                maps = block(maps, padding)
            outputs.append(Frames(maps.mean(2), lengths))  # (B, T, C)
        return [outputs[number - 1] for number in wanted]

    def load(self, path: Path) -> None:
        load_checkpoint(self, path, head=("norm.", "head_audioset."))
