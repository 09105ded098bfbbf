"""Corpus BLEU and CIDEr-D on many resamples of the clips at once.

A resample is a column of `weights`: how often it drew each clip. Each result equals the scorer's on
the list of clips so drawn, repeats included. Captions and references come tokenized.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from aac.metrics.score import ORDERS, Ngram, ngrams
from aac.reports.stats.t_tests import Floats

_SIGMA = 6.0


class BleuTallies:
    """BLEU comes from counts that add up over clips."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        split = [[text.split() for text in clip] for clip in references]
        self._lengths = [sorted(map(len, clip)) for clip in split]
        self._most = [
            [reduce(operator.or_, (ngrams(words, n) for words in clip)) for n in ORDERS]
            for clip in split
        ]

    def of(self, captions: Sequence[str]) -> Floats:
        """(9, clips): the closest reference length, then n-grams offered and matched by order."""
        columns = []
        for caption, lengths, most in zip(captions, self._lengths, self._most, strict=True):
            words = caption.split()
            grams = [ngrams(words, n) for n in ORDERS]
            closest = lengths[int(np.argmin([abs(length - len(words)) for length in lengths]))]
            matched = [(ours & theirs).total() for ours, theirs in zip(grams, most, strict=True)]
            columns.append([closest, *(ours.total() for ours in grams), *matched])
        return np.array(columns, dtype=float).T


def bleu(tallies: Floats, weights: Floats) -> Floats:
    """(orders, resamples). The small constants are pycocoevalcap's guards against zero."""
    totals = tallies @ weights
    reference, offered, matched = totals[0], totals[1:5], totals[5:]
    brevity = np.exp(np.minimum(0, 1 - (reference + 1e-9) / (offered[0] + 1e-15)))
    products = np.cumprod((matched + 1e-15) / (offered + 1e-9), axis=0)
    return brevity * products ** (1 / np.array(ORDERS)[:, None])


class CiderRun(NamedTuple):
    """One run's captions. Times the squared idf, each matrix gives a sum of CIDEr-D's formula."""

    #: A row per clip and order: the caption's squared norm.
    squares: sparse.csr_array
    #: A row per reference and order: its clipped product with the caption, times the length
    #: penalty and the reference's share in its clip's score.
    overlaps: sparse.csr_array


class CiderCounts:
    """CIDEr-D weighs an n-gram by how few clips have it, so every resample has its own weights."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._references = [[text.split() for text in clip] for clip in references]
        self._grams = [[_counts(words) for words in clip] for clip in self._references]
        every = (gram for clip in self._grams for text in clip for each in text for gram in each)
        self._columns = {gram: index for index, gram in enumerate(dict.fromkeys(every))}
        self._has = self._matrix(
            dict.fromkeys((gram for text in clip for each in text for gram in each), 1.0).items()
            for clip in self._grams
        ).T.tocsr()
        self._squares = self._squared(text for clip in self._grams for text in clip)
        clip_of = np.repeat(np.arange(len(references)), [len(clip) for clip in references])
        self._clip_of = np.repeat(clip_of, len(ORDERS))
        self._caption_row = self._clip_of * len(ORDERS) + np.tile(range(len(ORDERS)), len(clip_of))

    def of(self, captions: Sequence[str]) -> CiderRun:
        split = [caption.split() for caption in captions]
        grams, overlaps = list(map(_counts, split)), []
        for words, ours, texts, clip in zip(
            split, grams, self._references, self._grams, strict=True
        ):
            for text, theirs in zip(texts, clip, strict=True):
                gap = max(0, len(words) - 1) - max(0, len(text) - 1)
                share = 10 * np.exp(-(gap**2) / (2 * _SIGMA**2)) / len(ORDERS) / len(texts)
                overlaps += [
                    [
                        (gram, share * min(n, b[gram]) * b[gram])
                        for gram, n in a.items()
                        if gram in b
                    ]
                    for a, b in zip(ours, theirs, strict=True)
                ]
        return CiderRun(self._squared(grams), self._matrix(overlaps))

    def __call__(self, runs: Sequence[CiderRun], weights: Floats) -> Floats:
        """(runs, resamples)."""
        clips = len(weights)
        idf = (
            np.log(clips) - np.log(np.maximum(1, self._has @ weights))
        ) ** 2  # (grams, resamples)
        theirs = weights[self._clip_of] * _inverse_root(self._squares @ idf) / clips
        scores = []
        for run in runs:
            used = np.flatnonzero(np.diff(run.overlaps.indptr))
            ours = _inverse_root(run.squares @ idf)[self._caption_row[used]]
            scores.append(np.einsum("ij,ij,ij->j", run.overlaps[used] @ idf, ours, theirs[used]))
        return np.array(scores)

    def _squared(self, texts: Iterable[list[Counter[Ngram]]]) -> sparse.csr_array:
        return self._matrix([(g, n * n) for g, n in each.items()] for t in texts for each in t)

    def _matrix(self, rows: Iterable[Iterable[tuple[Ngram, float]]]) -> sparse.csr_array:
        """The last column gathers the n-grams that no reference has: they share one weight."""
        unseen = len(self._columns)
        values, columns, ends = [], [], [0]
        for row in rows:
            for gram, value in row:
                columns.append(self._columns.get(gram, unseen))
                values.append(value)
            ends.append(len(values))
        shape = len(ends) - 1, unseen + 1
        return sparse.csr_array((np.array(values, float), np.array(columns, int), ends), shape)


def _counts(words: Sequence[str]) -> list[Counter[Ngram]]:
    return [ngrams(words, order) for order in ORDERS]


def _inverse_root(squares: Floats) -> Floats:
    return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
