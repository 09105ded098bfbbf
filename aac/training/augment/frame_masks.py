"""Masks on the encoder's outputs, which take the place of SpecAugment when those are stored."""

import numpy as np
import torch
from numpy.typing import NDArray

from aac.config.registry import AugmentSpec
from aac.config.settings import Augment
from aac.models.frames import Frames, to_device
from aac.training.augment.base import Examples
from aac.training.augment.spec_augment import random_spans


@AugmentSpec(name="frame_masks", order=1, enabled_by="augment.frame_masks")
class FrameMasks:
    """Zeros over spans of time and of channels, drawn for each clip inside its own length."""

    def __init__(self, settings: Augment) -> None:
        self._count, self._share = settings.frame_masks, settings.frame_mask_share

    def __call__(self, batch: Examples, rng: np.random.Generator) -> Examples:
        return batch.replace(audio=[self._masked(each, rng) for each in batch.audio])

    def _masked(self, frames: Frames, rng: np.random.Generator) -> Frames:
        (clips, total, width), device = frames.values.shape, frames.values.device
        times = self._spans(frames.lengths.numpy(), total, rng)  # (B, T)
        channels = self._spans(np.full(clips, width), width, rng)  # (B, D)
        over_time, over_channels = (
            to_device(torch.from_numpy(m), device) for m in (times, channels)
        )
        masked = over_time[:, :, None] | over_channels[:, None, :]
        return Frames(frames.values.masked_fill(masked, 0), frames.lengths)

    def _spans(
        self, lengths: NDArray[np.int64], total: int, rng: np.random.Generator
    ) -> NDArray[np.bool_]:
        widest = np.floor(lengths * self._share + 1e-9).astype(np.int64)  # 0.1 × 30 is 3
        return random_spans(lengths, total, self._count, widest + 1, rng)
