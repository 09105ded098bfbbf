"""Mixup of the encoder's outputs and the decoders' input words, as in arXiv 2309.00454."""

import numpy as np
import torch

from aac.config.registry import AugmentSpec
from aac.config.settings import Augment
from aac.models.frames import Frames
from aac.training.augment.base import Examples


@AugmentSpec(name="mixup", order=2, enabled_by="augment.mixup")
class Mixup:
    """The targets are not mixed, so a clip's own share is always the larger."""

    def __init__(self, settings: Augment) -> None:
        self._alpha = settings.mixup

    def __call__(self, batch: Examples, rng: np.random.Generator) -> Examples:
        drawn = float(rng.beta(self._alpha, self._alpha))
        share, other = min(drawn, 1 - drawn), batch.partners(rng)
        audio = [
            Frames(own.values.lerp(its.values, share), torch.maximum(own.lengths, its.lengths))
            for own, its in zip(batch.audio, other.audio, strict=True)
        ]
        return batch.replace(audio=audio, words=batch.words.lerp(other.words, share))
