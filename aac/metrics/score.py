"""What every metric returns."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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
