"""CIDEr-D (Vedantam et al., arXiv 1411.5726), equal to pycocoevalcap's `Cider`."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from aac.metrics.score import ORDERS, Ngram, Score, Unavailable, ngrams

_SIGMA = 6.0


class _Weighted(NamedTuple):
    #: By order: each n-gram's tf-idf, and the norm of them all.
    vectors: list[dict[Ngram, float]]
    norms: list[float]
    #: pycocoevalcap measures a caption's length in pairs of words.
    length: int


class CiderD:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        clips_with: Counter[Ngram] = Counter()
        for clip in references:
            split = [text.split() for text in clip]
            clips_with.update(
                {gram for words in split for n in ORDERS for gram in ngrams(words, n)}
            )
        self._rarest = math.log(len(references))
        self._idf = {gram: self._rarest - math.log(count) for gram, count in clips_with.items()}
        self._references = [[self._weigh(text) for text in clip] for clip in references]

    def __call__(self, captions: Sequence[str]) -> Score:
        if len(self._references) < 2:
            raise Unavailable(
                "CIDEr-D weighs words by how few clips have them, so it needs two clips or more"
            )
        per_clip = [
            10 * fmean(_similarity(caption, reference) for reference in clip)
            for caption, clip in zip(map(self._weigh, captions), self._references, strict=True)
        ]
        return Score(fmean(per_clip), per_clip)

    def _weigh(self, text: str) -> _Weighted:
        words = text.split()
        vectors = [
            {
                gram: n * self._idf.get(gram, self._rarest)
                for gram, n in ngrams(words, order).items()
            }
            for order in ORDERS
        ]
        norms = [math.hypot(*vector.values()) for vector in vectors]
        return _Weighted(vectors, norms, max(0, len(words) - 1))


def _similarity(caption: _Weighted, reference: _Weighted) -> float:
    total = 0.0
    for index, theirs in enumerate(reference.vectors):
        ours = caption.vectors[index]
        overlap = sum(
            min(w, theirs[gram]) * theirs[gram] for gram, w in ours.items() if gram in theirs
        )
        if overlap:
            total += overlap / (caption.norms[index] * reference.norms[index])
    gap = caption.length - reference.length
    return total / len(ORDERS) * math.exp(-(gap**2) / (2 * _SIGMA**2))
