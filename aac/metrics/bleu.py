"""BLEU-1 to 4, with pycocoevalcap's closest reference length and its guards against zero."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from aac.metrics.score import ORDERS, Score, ngrams

#: With no matching n-gram the guards give a score below this, and never exactly 0.
BLEU_ZERO = 1e-4


class Bleu:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        split = [[reference.split() for reference in clip] for clip in references]
        self._lengths = [[len(words) for words in clip] for clip in split]
        #: By clip and order: the most often that any one reference has each n-gram.
        self._ceilings = [
            [reduce(operator.or_, (ngrams(words, order) for words in clip)) for order in ORDERS]
            for clip in split
        ]

    def __call__(self, captions: Sequence[str]) -> list[Score]:
        """A score for each order."""
        tallies = []
        for caption, lengths, ceilings in zip(captions, self._lengths, self._ceilings, strict=True):
            words = caption.split()
            closest = min((abs(length - len(words)), length) for length in lengths)[1]
            offered = [max(0, len(words) - order + 1) for order in ORDERS]
            matched = [(ngrams(words, order) & ceilings[order - 1]).total() for order in ORDERS]
            tallies.append([closest, *offered, *matched])
        corpus = _from_tally([sum(column) for column in zip(*tallies, strict=True)])
        by_order = zip(*map(_from_tally, tallies), strict=True)
        return [Score(whole, list(clips)) for whole, clips in zip(corpus, by_order, strict=True)]


def _from_tally(tally: list[int]) -> list[float]:
    reference_length, offered, matched = tally[0], tally[1:5], tally[5:]
    brevity = math.exp(min(0, 1 - 1 / _share(offered[0], reference_length)))
    precisions = list(map(_share, matched, offered))
    return [brevity * math.prod(precisions[:order]) ** (1 / order) for order in ORDERS]


def _share(part: int, whole: int) -> float:
    return (part + 1e-15) / (whole + 1e-9)
