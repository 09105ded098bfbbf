"""Which samples go together in a batch, and how far it is padded."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aac.config.registry import only_with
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


def one_caption_each(caption_counts: Sequence[int], rng: np.random.Generator) -> list[Sample]:
    """One epoch's samples: each clip once, with one of its captions."""
    return [Sample(clip, (c,)) for clip, c in enumerate(rng.integers(caption_counts).tolist())]


@only_with("train.balanced")
def balanced_clips(
    first: int, added: int, epoch: int, rng_for: Callable[[int], np.random.Generator]
) -> list[int]:
    """One epoch's clips: all of the `first` corpus, and equally many of the `added` clips.

    The epochs go through the added clips in rounds, each of which has its own order.
    """
    start = epoch * first
    rounds = range(start // added, (start + first - 1) // added + 1)
    order = np.concatenate([rng_for(each).permutation(added) for each in rounds])
    return [*range(first), *(first + order[start % added :][:first]).tolist()]


def micro_batches(batch: Sequence[Sample], most: int) -> list[Sequence[Sample]]:
    """The fewest parts of at most `most` samples, as equal in size as they can be."""
    count = -(-len(batch) // most)
    ends = [len(batch) * part // count for part in range(count + 1)]
    return [batch[start:end] for start, end in pairwise(ends)]


def shuffled_batches(
    lengths: NDArray[np.int64], size: int, rng: np.random.Generator
) -> list[list[int]]:
    """Every index of `lengths` once, in random batches of similar length."""
    order = rng.permutation(len(lengths))
    jittered = lengths * rng.uniform(1 - _JITTER, 1 + _JITTER, len(lengths))
    batches = []
    for pool in _chunks(order.tolist(), size * _POOL):
        batches += _chunks(sorted(pool, key=jittered.__getitem__), size)
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(lengths: NDArray[np.int64], size: int, frames: int) -> list[list[int]]:
    """Every index of `lengths` once, with the least padding.

    A batch has at most `size` clips, and at most `frames` with its padding unless it has one clip.
    """
    batches: list[list[int]] = []
    for clip in np.argsort(lengths, kind="stable").tolist():
        if batches and len(batches[-1]) < min(size, frames // lengths[clip]):
            batches[-1].append(clip)
        else:
            batches.append([clip])
    return batches


def usual_length(length: int, least_step: int = 1) -> int:
    """Round up by at most 1/16, to one of 16 lengths per doubling, so batches have few shapes."""
    step = max(least_step, 1 << max(0, length.bit_length() - 5))
    return -(-length // step) * step


def pad_tokens(captions: Sequence[Sequence[int]], total: int = 0) -> NDArray[np.int64]:
    tokens = np.full((len(captions), max(total, *map(len, captions))), PAD, np.int64)
    for row, caption in enumerate(captions):
        tokens[row, : len(caption)] = caption
    return tokens


def _chunks(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
