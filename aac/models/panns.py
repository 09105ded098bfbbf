"""The PANNs CNN10 trunk (Kong et al., arXiv 1912.10211), under its checkpoint's layer names.

Padding is zeroed before every convolution, which is what a lone clip's edge looks like. So in
evaluation a clip's output is the same whatever it is batched with.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aac.config.settings import Encoder
from aac.models.frames import Frames, length_mask

Augmenter = Callable[[Frames], Frames]

_SILENCE_DB = -100.0


def _zero_padding(maps: Tensor, lengths: Tensor) -> Tensor:
    # maps: (B, C, T, F)
    if int(lengths.min()) == maps.shape[2]:
        return maps
    return maps * length_mask(lengths, maps.shape[2], maps.device)[:, None, :, None]


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.bn2 = nn.BatchNorm2d(outputs)
        # Batch norm undoes the scale, so a small start only makes training from scratch quicker.
        for convolution in (self.conv1, self.conv2):
            nn.init.xavier_uniform_(convolution.weight, gain=0.4)

    def forward(self, maps: Tensor, lengths: Tensor) -> Tensor:
        maps = self.bn1(self.conv1(_zero_padding(maps, lengths))).relu_()
        return self.bn2(self.conv2(_zero_padding(maps, lengths))).relu_()


class Cnn10(nn.Module):
    #: Four halvings leave one frame of these.
    MIN_FRAMES = 16

    def __init__(self, settings: Encoder, bands: int) -> None:
        super().__init__()
        #: Channels after each block.
        self.widths = [settings.width * 2**block for block in range(4)]
        self.dropout = settings.dropout
        self.bn0 = nn.BatchNorm2d(bands)
        self.conv_block1 = ConvBlock(1, self.widths[0])
        self.conv_block2 = ConvBlock(self.widths[0], self.widths[1])
        self.conv_block3 = ConvBlock(self.widths[1], self.widths[2])
        self.conv_block4 = ConvBlock(self.widths[2], self.widths[3])

    def forward(
        self, logmel: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        """The outputs of the `wanted` blocks (from 1), each averaged over frequency."""
        normalised = self._normalise(_at_least(logmel, self.MIN_FRAMES))
        values, lengths = augment(normalised) if augment else normalised
        maps = values[:, None]  # (B, 1, T, F)
        blocks = [self.conv_block1, self.conv_block2, self.conv_block3, self.conv_block4]
        outputs = {}
        for number, block in enumerate(blocks[: max(wanted)], start=1):
            maps, lengths = functional.avg_pool2d(block(maps, lengths), 2), lengths // 2
            maps = functional.dropout(maps, self.dropout, self.training)
            if number in wanted:
                outputs[number] = Frames(maps.mean(3).transpose(1, 2), lengths)  # (B, T, C)
        return [outputs[number] for number in wanted]

    def _normalise(self, logmel: Frames) -> Frames:
        """Batch norm over the bands, with statistics from real frames only."""
        values, lengths = logmel
        real = length_mask(lengths, values.shape[1], lengths.device).flatten().nonzero()[:, 0]
        real = real.to(values.device, non_blocking=True)
        flat = values.flatten(0, 1)  # (B·T, F)
        normalised = self.bn0(flat.index_select(0, real)[:, :, None, None]).flatten(1)
        padded = normalised.new_zeros(flat.shape).index_copy(0, real, normalised)
        return Frames(padded.view_as(values), lengths)


def _at_least(logmel: Frames, frames: int) -> Frames:
    """Lengthen clips that are too short for the trunk with silence."""
    if int(logmel.lengths.min()) >= frames:
        return logmel
    values = logmel.values.masked_fill(~logmel.valid[:, :, None], _SILENCE_DB)
    values = functional.pad(values, (0, 0, 0, max(0, frames - values.shape[1])), value=_SILENCE_DB)
    return Frames(values, torch.clamp(logmel.lengths, min=frames))
