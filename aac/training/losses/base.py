"""What a term of the loss is built with and called with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from aac.config.experiment import Experiment
from aac.data.features import Encoded, Features
from aac.data.vocabulary import Vocabulary
from aac.models.frames import Frames, to_device
from aac.models.seeds import numpy_stream


@dataclass(frozen=True)
class TrainingSet:
    features: Features | Encoded
    #: By clip, then caption: its tokens from start to end.
    captions: Sequence[Sequence[Sequence[int]]]
    vocabulary_size: int
    #: (clips, width), where λ > 0.
    proxies: Tensor | None = None
    #: The same captions as the corpus has them.
    texts: Sequence[Sequence[str]] | None = None
    #: How many clips, at the end, are of other corpora than the first.
    added: int = 0
    vocabulary: Vocabulary | None = None


class Sizes(NamedTuple):
    """What a plug-in loss is built with."""

    hidden: int
    audio: int
    vocabulary: int


class _BatchFields(NamedTuple):
    log_p: Tensor  # (S, L, V)
    targets: Tensor  # (S, L)
    valid: Tensor  # (S, L), true for real tokens
    hidden: list[Tensor]  # (S, L, hidden) from each decoder
    audio: list[Frames]  # what each decoder read, a row per caption
    clips: Tensor  # (S,), the same number for captions of one clip


class Batch(_BatchFields):
    """What a plug-in loss is called with, in fp32, for S captions of at most L tokens.

    It unpacks into `log_p`, `targets`, `valid`, `hidden`, `audio` and `clips` alone.
    """

    captions: Sequence[str] = ()
    #: The optimiser's steps so far, the epochs so far, and the share of the run that has passed.
    step: int = 0
    epoch: int = 0
    progress: float = 0.0
    _embed_text: Callable[[], list[Tensor]]

    @cached_property
    def text(self) -> list[Tensor]:
        """(S, hidden) from each decoder: its mean state when it reads a caption without audio.

        That takes one more pass through the decoders, in a step that asks for it.
        """
        return self._embed_text()

    def _replace(self, /, **changes: Any) -> Self:
        changed = super()._replace(**changes)
        vars(changed).update(vars(self))
        return changed


class Draws:
    """An epoch's random streams."""

    def __init__(self, seed: int, epoch: int) -> None:
        self._seed, self.epoch = seed, epoch
        self._streams: dict[tuple[str, ...], np.random.Generator] = {}
        self.augment, self.sampling = self.own("augment"), self.own("sampling")
        self.mismatch = self.own("mismatch")

    @classmethod
    def of(cls, seed: int, epoch: int) -> "Draws":
        return cls(seed, epoch)

    def own(self, *purpose: str) -> np.random.Generator:
        """The stream of that name, which goes on from one step to the next."""
        if purpose not in self._streams:
            self._streams[purpose] = numpy_stream(self._seed, *purpose, self.epoch)
        return self._streams[purpose]


class LossSetup(NamedTuple):
    experiment: Experiment
    data: TrainingSet
    sizes: Sizes
    decoders: int


@dataclass(frozen=True)
class ForwardPass:
    """The fields of `Batch` in the training's precision, with `clips` on the CPU."""

    log_p: Tensor
    targets: Tensor
    valid: Tensor
    hidden: list[Tensor]
    audio: list[Frames]
    clips: Tensor
    draws: Draws
    #: Runs the decoders on other captions with the same audio. It gives `hidden` and `valid`.
    read: Callable[[Sequence[Sequence[int]]], tuple[list[Tensor], Tensor]]
    #: Computes `Batch.text`.
    embed_text: Callable[[], list[Tensor]]
    captions: Sequence[str]
    step: int
    progress: float

    @cached_property
    def batch(self) -> Batch:
        rows, clips = len(self.clips), to_device(self.clips, self.valid.device)
        audio = [Frames(a.values.float(), a.lengths).repeated_to(rows) for a in self.audio]
        hidden = [each.float() for each in self.hidden]
        batch = Batch(self.log_p, self.targets, self.valid, hidden, audio, clips)
        batch.captions, batch._embed_text = self.captions, self.embed_text
        batch.step, batch.epoch, batch.progress = self.step, self.draws.epoch, self.progress
        return batch
