"""Decoding constraints: a minimum length, and no repeated content words."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aac.config.settings import Decode
from aac.models.frames import to_device

#: English function words: articles, pronouns, auxiliaries, prepositions and conjunctions.
STOP_WORDS = frozenset(
    """a an the this that these those each any all both some such no other own same few more most
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves it's she's
    what which who whom when where why how here there then now once again further
    am is are was were be been being have has had having do does did doing can will should
    isn't aren't wasn't weren't hasn't haven't hadn't don't doesn't didn't won't
    of at by for with about against between into through during before after above below to from
    up down in out on off over under and but or nor if because as until while so than
    not only too very just""".split()
)


class Rules(NamedTuple):
    #: The end token is forbidden until a caption has this many.
    min_tokens: int
    #: (V,), true for the tokens that may not occur twice. None where all may.
    only_once: Tensor | None

    @classmethod
    def of(cls, settings: Decode, tokens: Sequence[str], words: int) -> "Rules | None":
        """None where nothing is forbidden. `words` of the `tokens` can stand in a caption."""
        if not settings.no_repeat:
            return cls(settings.min_tokens, None) if settings.min_tokens else None
        only_once = torch.tensor([token not in STOP_WORDS for token in tokens])
        # A caption that has used up its vocabulary must be able to end.
        least = min(settings.min_tokens, words) if only_once.all() else settings.min_tokens
        return cls(least, only_once)

    def to(self, device: torch.device) -> "Rules":
        once = self.only_once
        return self if once is None else self._replace(only_once=to_device(once, device))

    def forbid(self, logits: Tensor, so_far: Tensor, end: int) -> Tensor:
        """`logits` (S, 1, V), changed in place to -inf for what may not follow `so_far` (S, L)."""
        if so_far.shape[1] < self.min_tokens:
            logits[:, :, end].fill_(-torch.inf)
        if self.only_once is not None:
            used = so_far[:, None]
            kept = logits.gather(2, used).masked_fill_(self.only_once[used], -torch.inf)
            logits.scatter_(2, used, kept)
        return logits
