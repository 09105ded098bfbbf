"""BLEU-1 to 4, with pycocoevalcap's closest reference length and its guards against zero."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aac.config.registry import MetricSpec
from aac.metrics.ngrams import ORDERS, ReferenceNgrams
from aac.metrics.score import Candidates, Score

#: With no matching n-gram, smoothing gives a score below this, and never exactly 0.
BLEU_ZERO = 1e-4


class Bleu:
    def __init__(self, references: ReferenceNgrams) -> None:
        self._references = references

    def __call__(self, captions: Sequence[str]) -> list[Score]:
        """A score for each order."""
        tallies = self.tallies(captions)
        corpus, clips = from_tallies(tallies.sum(1, keepdims=True)), from_tallies(tallies)
        return [Score(a.item(), b.tolist()) for a, b in zip(corpus, clips, strict=True)]

    def tallies(self, captions: Sequence[str]) -> NDArray[np.float64]:
        """(9, clips): the closest reference length, then n-grams offered and matched by order."""
        references = self._references
        lengths, counted, matches = references.compare(captions)
        gaps = np.abs(references.lengths - lengths[references.clip])
        nearest_first = np.lexsort((references.lengths, gaps, references.clip))
        firsts = np.searchsorted(references.clip, np.arange(references.clips))
        rows = [references.lengths[nearest_first[firsts]]]
        rows += [np.maximum(0, lengths - order + 1) for order in ORDERS]
        for ours, theirs, match in zip(counted, references.counts, matches, strict=True):
            most = np.zeros_like(ours.times)
            np.maximum.at(most, match.ours, theirs.times[match.theirs])
            rows.append(np.bincount(ours.text, np.minimum(ours.times, most), references.clips))
        return np.array(rows, float)


def from_tallies(tallies: NDArray[np.float64]) -> NDArray[np.float64]:
    """(orders, columns), for each column of summed tallies."""
    reference, offered, matched = tallies[0], tallies[1:5], tallies[5:]
    brevity = np.exp(np.minimum(0, 1 - (reference + 1e-9) / (offered[0] + 1e-15)))
    products = np.cumprod((matched + 1e-15) / (offered + 1e-9), axis=0)
    return brevity * products ** (1 / np.array(ORDERS)[:, None])


@MetricSpec(name="bleu_1", heading="BLEU-1", order=1, when="each epoch", pooled=True)
@MetricSpec(name="bleu_2", heading="BLEU-2", order=2, when="each epoch", pooled=True)
@MetricSpec(name="bleu_3", heading="BLEU-3", order=3, when="each epoch", pooled=True)
@MetricSpec(name="bleu_4", heading="BLEU-4", order=4, when="each epoch", pooled=True)
def bleu(candidates: Candidates) -> dict[str, Score]:
    scores = Bleu(candidates.references.prepared(ReferenceNgrams))(candidates.texts)
    return {f"bleu_{order}": score for order, score in enumerate(scores, start=1)}
