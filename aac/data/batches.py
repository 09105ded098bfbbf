"""Which samples go together in a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aac.data.vocabulary import PAD

# Sorting within pools of this many batches leaves little padding, while a clip's captions, which
# all have its length, seldom meet. The jitter keeps a corpus of one pool from repeating batches.
_POOL = 16
_JITTER = 0.05


class Sample(NamedTuple):
    """A clip, and which of its captions it is trained on."""

    clip: int
    captions: tuple[int, ...]


def samples(caption_counts: Sequence[int], all_captions: bool) -> list[Sample]:
    """One epoch's samples. Either way each clip meets each of its captions once."""
    if all_captions:
        return [Sample(clip, tuple(range(count))) for clip, count in enumerate(caption_counts)]
    return [Sample(clip, (c,)) for clip, count in enumerate(caption_counts) for c in range(count)]


def shuffled_batches(
    lengths: NDArray[np.int64], size: int, rng: np.random.Generator
) -> list[list[int]]:
    """Every index of `lengths` once, in random batches of like length."""
    order = rng.permutation(len(lengths))
    blurred = lengths * rng.uniform(1 - _JITTER, 1 + _JITTER, len(lengths))
    batches = []
    for pool in _chunks(order.tolist(), size * _POOL):
        batches += _chunks(sorted(pool, key=blurred.__getitem__), size)
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(lengths: NDArray[np.int64], size: int) -> list[list[int]]:
    """Every index of `lengths` once, with the least padding."""
    return _chunks(np.argsort(lengths, kind="stable").tolist(), size)


def pad_tokens(captions: Sequence[Sequence[int]]) -> NDArray[np.int64]:
    tokens = np.full((len(captions), max(map(len, captions))), PAD, np.int64)
    for row, caption in enumerate(captions):
        tokens[row, : len(caption)] = caption
    return tokens


def _chunks(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
