"""What every encoder offers, and the normalisation that those with a log-mel share."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from aac.models.frames import Frames, length_mask, to_device

Augmenter = Callable[[Frames], Frames]

_SILENCE_DB = -100.0


class AudioEncoder(nn.Module):
    """In evaluation, a clip's output must be the same whatever it is batched with."""

    #: The width of each stage's output. The last gives x_high, and an earlier one x_low.
    widths: list[int]
    #: Whether it has weights to train besides its `base_weights`.
    adds_weights = False

    def forward(
        self, features: Frames, wanted: list[int], augment: Augmenter | None = None
    ) -> list[Frames]:
        """The outputs of the `wanted` stages, counted from 1."""
        raise NotImplementedError

    def load(self, path: Path) -> None:
        """Take the pretrained weights in this file or folder."""
        raise NotImplementedError

    def base_weights(self) -> list[nn.Parameter]:
        """The weights that `encoder.lr` and `encoder.frozen` apply to."""
        return list(self.parameters())


def normalise_bands(norm: nn.BatchNorm2d, logmel: Frames) -> Frames:
    """Batch norm over the bands, with statistics from real frames only and zeros behind them."""
    values, lengths = logmel
    real = length_mask(lengths, values.shape[1], lengths.device).flatten().nonzero()[:, 0]
    real = to_device(real, values.device)
    flat = values.flatten(0, 1)  # (B·T, F)
    normalised = norm(flat.index_select(0, real)[:, :, None, None]).flatten(1)
    padded = normalised.new_zeros(flat.shape).index_copy(0, real, normalised)
    return Frames(padded.view_as(values), lengths)


def at_least(logmel: Frames, frames: int) -> Frames:
    """Lengthen clips that are too short for the trunk with silence."""
    if int(logmel.lengths.min()) >= frames:
        return logmel
    values = logmel.values.masked_fill(~logmel.valid[:, :, None], _SILENCE_DB)
    values = nn.functional.pad(
        values, (0, 0, 0, max(0, frames - values.shape[1])), value=_SILENCE_DB
    )
    return Frames(values, torch.clamp(logmel.lengths, min=frames))
