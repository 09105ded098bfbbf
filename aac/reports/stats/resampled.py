"""Corpus CIDEr-D on many resamples of the clips at once.

A resample is a column of `weights`: how often it drew each clip. Each result equals the scorer's on
the list of clips so drawn, repeats included. Captions come tokenized.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from aac.metrics.cider import reference_shares
from aac.metrics.ngrams import ORDERS, Counts, ReferenceNgrams
from aac.reports.stats.t_tests import Floats


class CiderRun(NamedTuple):
    """One run's captions. Times the squared idf, each matrix gives a sum of CIDEr-D's formula."""

    #: A row per clip and order: the caption's squared norm.
    squares: sparse.csr_array
    #: A row per reference and order: its clipped product with the caption, times the length
    #: penalty and the reference's share in its clip's score.
    overlaps: sparse.csr_array


class CiderCounts:
    """CIDEr-D weighs an n-gram by how few clips have it, so every resample has its own weights."""

    def __init__(self, references: ReferenceNgrams) -> None:
        self._references, clip = references, references.clip
        self._squares = self._squared(references.counts, len(clip))
        self._clip_of = np.repeat(clip, len(ORDERS))
        self._caption_row = self._clip_of * len(ORDERS) + np.tile(range(len(ORDERS)), len(clip))
        of_clip = sparse.csr_array(
            (np.ones(len(self._clip_of)), (np.arange(len(self._clip_of)), self._clip_of))
        )
        self._has = (self._squares.T @ of_clip > 0).astype(float).tocsr()  # (grams, clips)

    def of(self, captions: Sequence[str]) -> CiderRun:
        references = self._references
        lengths, counted, matches = references.compare(captions)
        shares, overlaps = reference_shares(references, lengths), []
        for ours, theirs, match in zip(counted, references.counts, matches, strict=True):
            text, gram, count = (column[match.theirs] for column in theirs)
            products = shares[text] * np.minimum(ours.times[match.ours], count) * count
            overlaps.append(Counts(text, gram, products))
        squares = self._squared(counted, references.clips)
        return CiderRun(squares, self._matrix(overlaps, len(shares)))

    def scaled(self, run: CiderRun, factors: Floats) -> CiderRun:
        """The run with each clip's score multiplied by its factor."""
        by_row = sparse.diags_array(factors[self._clip_of])
        return run._replace(overlaps=(by_row @ run.overlaps).tocsr())

    def __call__(self, runs: Sequence[CiderRun], weights: Floats) -> Floats:
        """(runs, resamples)."""
        clips, clips_with = len(weights), np.maximum(1, self._has @ weights)
        idf = (np.log(clips) - np.log(clips_with)) ** 2  # (grams, resamples)
        theirs = weights[self._clip_of] * _inverse_root(self._squares @ idf) / clips
        scores = []
        for run in runs:
            used = np.flatnonzero(np.diff(run.overlaps.indptr))
            ours = _inverse_root(run.squares @ idf)[self._caption_row[used]]
            scores.append(np.einsum("ij,ij,ij->j", run.overlaps[used] @ idf, ours, theirs[used]))
        return np.array(scores)

    def _squared(self, counted: Sequence[Counts], texts: int) -> sparse.csr_array:
        return self._matrix([Counts(text, gram, n * n) for text, gram, n in counted], texts)

    def _matrix(self, by_order: Sequence[Counts], texts: int) -> sparse.csr_array:
        """Each order's last column gathers the n-grams that no reference has: they weigh alike."""
        blocks = []
        for at, (text, gram, values) in enumerate(by_order):
            unseen = len(self._references.known[at])
            places = text * len(ORDERS) + at, np.minimum(gram, unseen)
            shape = texts * len(ORDERS), unseen + 1
            blocks.append(sparse.csr_array((values.astype(float), places), shape))
        return sparse.hstack(blocks, format="csr")


def _inverse_root(squares: Floats) -> Floats:
    return np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
