"""What every metric returns, and what they are called."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

#: In the order of a paper's columns.
METRICS = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider_d": "CIDEr-D",
}
HEADLINE = "cider_d"

ORDERS = (1, 2, 3, 4)
Ngram = tuple[str, ...]


class Score(NamedTuple):
    """The corpus score is not in general the mean of the clips'."""

    corpus: float
    per_clip: list[float]


class Unavailable(Exception):
    """A metric cannot be computed here. The message says why, and what would mend it."""


class Failed(Unavailable):
    """The program behind a metric is there, and died or never answered."""


def ngrams(words: Sequence[str], order: int) -> Counter[Ngram]:
    return Counter(zip(*(words[shift:] for shift in range(order)), strict=False))
