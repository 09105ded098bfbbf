"""The n-grams of many texts at once, counted and matched with their clips' references."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ORDERS = (1, 2, 3, 4)
Ints = NDArray[np.int64]

#: Room for a word's number beside that of the n-gram before it, and for that beside a text's.
_SHIFT = 32


class Counts(NamedTuple):
    """An entry for each distinct n-gram of each text."""

    text: Ints
    #: Those that the references have are numbered from 0, and the others after them.
    gram: Ints
    #: How often the text has it.
    times: NDArray[Any]


class Matches(NamedTuple):
    """An entry for each reference that has an n-gram of its clip's caption, as rows of `Counts`."""

    ours: Ints
    theirs: Ints


class ReferenceNgrams:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        if not all(references):
            raise ValueError("a clip has no reference")
        split = [text.split() for clip in references for text in clip]
        self.clips = len(references)
        #: For each reference.
        self.clip = np.repeat(np.arange(self.clips), [len(clip) for clip in references])
        self.lengths = np.array([len(words) for words in split], np.int64)
        self._words = _numbered({}, split)
        #: By order: the sorted codes of their n-grams, whose indices are the n-grams' numbers.
        self.known = [np.zeros(0, np.int64) for _ in ORDERS]
        counted, self.known = self._count(split)
        self.counts, self._keys = [], []
        for counts in counted:
            keys = self.clip[counts.text] << _SHIFT | counts.gram
            order = np.argsort(keys, kind="stable")
            self.counts.append(Counts(*(column[order] for column in counts)))
            self._keys.append(keys[order])

    def compare(
        self, captions: Sequence[str], clips: Ints | None = None
    ) -> tuple[Ints, list[Counts], list[Matches]]:
        """The captions' lengths, and by order their n-grams and matches.

        `clips` has each caption's clip. By default there is one caption for each clip.
        """
        clips = np.arange(self.clips) if clips is None else clips
        if len(captions) != len(clips):
            raise ValueError(f"there are {len(captions)} captions for {len(clips)} clips")
        split = [caption.split() for caption in captions]
        counted, matches = self._count(split)[0], []
        for counts, keys in zip(counted, self._keys, strict=True):
            wanted = clips[counts.text] << _SHIFT | counts.gram
            first = np.searchsorted(keys, wanted)
            many = np.searchsorted(keys, wanted, "right") - first
            ours = np.repeat(np.arange(len(wanted)), many)
            theirs = np.arange(len(ours)) + (first + many - many.cumsum())[ours]
            matches.append(Matches(ours, theirs))
        return np.array([len(words) for words in split], np.int64), counted, matches

    def _count(self, split: Sequence[Sequence[str]]) -> tuple[list[Counts], list[Ints]]:
        """By order: the counts, and the codes of the n-grams that were not known."""
        numbers = _numbered(self._words, split)
        words = np.array([numbers[word] for word in chain(*split)], np.int64)
        text = np.repeat(np.arange(len(split)), [len(each) for each in split])
        ends = np.searchsorted(text, text, "right")
        starts, grams = np.arange(len(words)), np.zeros(len(words), np.int64)
        counted, unknown = [], []
        for order, known in zip(ORDERS, self.known, strict=True):
            fits = starts + order <= ends[starts]
            starts = starts[fits]
            codes = grams[fits] << _SHIFT | words[starts + order - 1]
            grams = np.searchsorted(known, codes)
            new = np.append(known, -1)[grams] != codes
            others, places = np.unique(codes[new], return_inverse=True)
            grams[new] = len(known) + places
            keys, count = np.unique(text[starts] << _SHIFT | grams, return_counts=True)
            counted.append(Counts(keys >> _SHIFT, keys & (2**_SHIFT - 1), count))
            unknown.append(others)
        return counted, unknown


def _numbered(known: dict[str, int], split: Sequence[Sequence[str]]) -> dict[str, int]:
    numbers = dict(known)
    for word in dict.fromkeys(chain(*split)):
        numbers.setdefault(word, len(numbers))
    return numbers
