"""Several trained models that write one caption together."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

from aac.config.registry import only_with
from aac.models.captioner import Captioner, Forbid
from aac.models.decoders.base import DecoderState
from aac.models.frames import Frames

_Item = TypeVar("_Item")


@only_with("ensemble")
class Ensemble:
    """A word's probability is the mean of the members'. They must have one vocabulary.

    Its audio and its states are those of all the members' decoders, in their order.
    """

    def __init__(self, members: Sequence[Captioner]) -> None:
        self.members = members
        self.readers = [reader for member in members for reader in member.readers]

    def start(self, audio: Sequence[Frames]) -> list[DecoderState]:
        return [state for member, own in self._divided(audio) for state in member.start(own)]

    def __call__(
        self, tokens: Tensor, states: Sequence[DecoderState], forbid: Forbid | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """As a `Captioner`, without hidden states."""
        log_p = torch.stack(
            [member(tokens, own, forbid)[0] for member, own in self._divided(states)]
        )
        return log_p.logsumexp(0) - math.log(len(self.members)), []

    def _divided(self, items: Sequence[_Item]) -> list[tuple[Captioner, list[_Item]]]:
        rest = iter(items)
        return [(member, list(islice(rest, len(member.readers)))) for member in self.members]
