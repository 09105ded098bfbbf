"""The PANNs trunks (Kong et al., arXiv 1912.10211), under their checkpoints' layer names.

Every convolution reads zeros behind each clip, which is what a lone clip's edge looks like. Each
encoder's tap is the stage before its last pooling, and its MD5 is as third parties report it.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from aac.config.registry import EncoderSpec
from aac.config.settings import Encoder
from aac.models.encoders.base import AudioEncoder, Augmenter, at_least, normalise_bands
from aac.models.encoders.checkpoints import load_checkpoint
from aac.models.frames import Frames, length_mask

Maps = tuple[Tensor, Tensor]  # (B, C, T, F), and each clip's T


class Padding(NamedTuple):
    mask: Tensor  # (B, 1, T, 1), true behind each clip
    #: No clip ends before this frame.
    start: int

    @classmethod
    def behind(cls, lengths: Tensor, maps: Tensor) -> "Padding":
        real = length_mask(lengths, maps.shape[2], maps.device)
        return cls(~real[:, None, :, None], int(lengths.min()))

    def relu_(self, maps: Tensor) -> Tensor:
        """ReLU, with zeros in the padding."""
        if torch.compiler.is_compiling():
            return maps.masked_fill(self.mask, 0).relu()
        # Autograd need not see this: ReLU passes no gradient to a zero.
        maps.detach()[:, :, self.start :].masked_fill_(self.mask[:, :, self.start :], 0)
        return maps.relu_()


def _convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    # Batch norm undoes the scale, so small initial weights only speed up training from scratch.
    nn.init.xavier_uniform_(convolution.weight, gain=0.4)
    return convolution


class Block(nn.Module):
    region = "compute"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = _convolution(inputs, outputs), _convolution(outputs, outputs)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)

    def compute(self, maps: Tensor, inside: Padding, after: Padding) -> Tensor:
        """All that runs on the device, and so all that `--compile` compiles."""
        raise NotImplementedError


class ConvBlock(Block):
    def __init__(self, inputs: int, outputs: int, pools: bool = True) -> None:
        super().__init__(inputs, outputs)
        self.pools = pools
        #: The first block's maps are a model's largest, so it is checkpointed step by step.
        self.in_steps = inputs == 1

    def forward(self, maps: Tensor, lengths: Tensor) -> Maps:
        # Pooling drops an odd last frame, which must not reach the padding either.
        step = 2 if self.pools else 1
        inside, after = (Padding.behind(each, maps) for each in (lengths, lengths // step * step))
        return self.compute(maps, inside, after), lengths // step

    def compute(self, maps: Tensor, inside: Padding, after: Padding) -> Tensor:
        for step in self.steps(inside, after):
            maps = step(maps)
        return maps

    def steps(self, inside: Padding, after: Padding) -> list[Callable[[Tensor], Tensor]]:
        """Cut so that each step saves one full-size map for the backward pass."""

        def finish(maps: Tensor) -> Tensor:
            maps = after.relu_(maps)
            return functional.avg_pool2d(maps, 2) if self.pools else maps

        return [
            lambda maps: self.bn1(self.conv1(maps)),
            lambda maps: self.conv2(inside.relu_(maps)),
            self.bn2,
            finish,
        ]


class ResidualBlock(Block):
    """A block that adds channels first halves the time and frequency resolution."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.drop = nn.Dropout(dropout)
        self.halves = inputs != outputs
        nn.init.zeros_(self.bn2.weight)  # the block starts as its shortcut
        if self.halves:
            # The checkpoint's keys count the pooling as this shortcut's layer 0.
            shortcut = [nn.Identity(), _convolution(inputs, outputs, 1), nn.BatchNorm2d(outputs)]
            self.downsample = nn.Sequential(*shortcut)

    def forward(self, maps: Tensor, lengths: Tensor) -> Maps:
        if self.halves:
            maps, lengths = _halve(maps, lengths)
        padding = Padding.behind(lengths, maps)
        return self.compute(maps, padding, padding), lengths

    def compute(self, maps: Tensor, inside: Padding, after: Padding) -> Tensor:
        inner = self.bn2(self.conv2(self.drop(inside.relu_(self.bn1(self.conv1(maps))))))
        return after.relu_(inner + (self.downsample(maps) if self.halves else maps))


def _halve(maps: Tensor, lengths: Tensor) -> Maps:
    maps, lengths = functional.avg_pool2d(maps, 2), lengths // 2
    return maps * ~Padding.behind(lengths, maps).mask, lengths


class _Panns(AudioEncoder):
    #: How often the trunk halves time.
    POOLINGS: int

    def __init__(self, settings: Encoder, bands: int) -> None:
        super().__init__()
        self.drop = nn.Dropout(settings.dropout)
        self.bn0 = nn.BatchNorm2d(bands)

    def forward(
        self, features: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        normalised = normalise_bands(self.bn0, at_least(features, 2**self.POOLINGS))
        values, lengths = augment(normalised) if augment else normalised
        stages, outputs = self._stages(values[:, None], lengths), {}
        for number in range(1, max(wanted) + 1):  # later stages are never computed
            maps, lengths = next(stages)
            if number in wanted:
                outputs[number] = Frames(maps.mean(3).transpose(1, 2), lengths)  # (B, T, C)
        return [outputs[number] for number in wanted]

    def load(self, path: Path) -> None:
        load_checkpoint(self, path, head=("fc1.", "fc_audioset."))

    def _stages(self, maps: Tensor, lengths: Tensor) -> Iterator[Maps]:
        raise NotImplementedError


@EncoderSpec(
    name="cnn10",
    stages=4,
    tap=3,
    settings=("width", "dropout", "weights"),
    checkpoint="Cnn10_mAP=0.380.pth",
    md5="bfb1f1f9968938fa8ef4012b8471f5f6",
    record="https://zenodo.org/records/3987831",
    audioset=True,
)
class Cnn10(_Panns):
    BLOCKS, POOLINGS = 4, 4

    def __init__(self, settings: Encoder, bands: int) -> None:
        super().__init__(settings, bands)
        self.widths = [settings.width * 2**block for block in range(self.BLOCKS)]
        for number, sizes in enumerate(zip([1, *self.widths], self.widths, strict=False), start=1):
            self.add_module(f"conv_block{number}", ConvBlock(*sizes, number <= self.POOLINGS))

    def _stages(self, maps: Tensor, lengths: Tensor) -> Iterator[Maps]:
        for number in range(1, self.BLOCKS + 1):
            maps, lengths = self.get_submodule(f"conv_block{number}")(maps, lengths)
            maps = self.drop(maps)
            yield maps, lengths


@EncoderSpec(
    name="cnn14",
    stages=6,
    tap=4,
    settings=("width", "dropout", "weights"),
    checkpoint="Cnn14_mAP=0.431.pth",
    md5="541141fa2ee191a88f24a3219fff024e",
    record="https://zenodo.org/records/3987831",
    audioset=True,
)
class Cnn14(Cnn10):
    BLOCKS, POOLINGS = 6, 5


@EncoderSpec(
    name="resnet38",
    stages=6,
    tap=5,
    settings=("width", "dropout", "weights"),
    checkpoint="ResNet38_mAP=0.434.pth",
    md5="bf12f36aaabac4e0855e22d3c3239c1b",
    record="https://zenodo.org/records/3987831",
    audioset=True,
)
class ResNet38(_Panns):
    POOLINGS = 5
    _DEPTHS = (3, 4, 6, 3)

    def __init__(self, settings: Encoder, bands: int) -> None:
        super().__init__(settings, bands)
        self.widths = widths = [settings.width * factor for factor in (1, 1, 2, 4, 8, 32)]
        self.conv_block1 = ConvBlock(1, widths[0])
        self.resnet = nn.ModuleDict()
        for number, depth in enumerate(self._DEPTHS, start=1):
            inputs = [widths[number - 1]] + [widths[number]] * (depth - 1)
            self.resnet[f"layer{number}"] = nn.ModuleList(
                ResidualBlock(width, widths[number], settings.dropout / 2) for width in inputs
            )
        self.conv_block_after1 = ConvBlock(widths[4], widths[5], pools=False)

    def _stages(self, maps: Tensor, lengths: Tensor) -> Iterator[Maps]:
        maps, lengths = self.conv_block1(maps, lengths)
        maps = self.drop(maps)
        yield maps, lengths
        for layer in self.resnet.values():
            for block in layer.children():
                maps, lengths = block(maps, lengths)
            yield maps, lengths
        maps, lengths = _halve(maps, lengths)
        maps, lengths = self.conv_block_after1(self.drop(maps), lengths)
        yield self.drop(maps), lengths
