"""CIDEr-D (Vedantam et al., arXiv 1411.5726), equal to pycocoevalcap's `Cider`."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from aac.config.registry import MetricSpec
from aac.metrics.ngrams import ORDERS, Counts, Ints, ReferenceNgrams
from aac.metrics.score import Candidates, References, Score, Unavailable

_SIGMA = 6.0


class CiderD:
    def __init__(self, references: ReferenceNgrams) -> None:
        self._references, self._idf = references, []
        for counts, known in zip(references.counts, references.known, strict=True):
            pairs = np.unique(references.clip[counts.text] * len(known) + counts.gram)
            clips_with = np.bincount(pairs % max(1, len(known)), minlength=len(known))
            # The last is for the n-grams that no reference has.
            self._idf.append(np.log(references.clips) - np.log(np.append(clips_with, 1)))
        texts = len(references.clip)
        self._theirs = [
            _weigh(*each, texts) for each in zip(references.counts, self._idf, strict=True)
        ]

    def __call__(self, captions: Sequence[str]) -> Score:
        references = self._references
        if references.clips < 2:
            raise Unavailable(
                "CIDEr-D weighs words by how few clips have them, so it needs two clips or more"
            )
        per_clip = self.of_clips(captions, np.arange(references.clips)).tolist()
        return Score(fmean(per_clip), per_clip)

    def of_clips(self, captions: Sequence[str], clips: Ints) -> NDArray[np.float64]:
        """Each caption's score against the references of its clip, which may repeat."""
        references = self._references
        lengths, counted, matches = references.compare(captions, clips)
        # A pair is a caption and one reference of its clip. `shifts` lead from the second to it.
        sizes = np.bincount(references.clip)
        shifts = sizes[clips].cumsum() - sizes.cumsum()[clips]
        caption = np.repeat(np.arange(len(clips)), sizes[clips])
        reference = np.arange(len(caption)) - shifts[caption]
        similarity = np.zeros(len(caption))
        for at, match in enumerate(matches):
            ours, our_norms = _weigh(counted[at], self._idf[at], len(clips))
            theirs, their_norms = self._theirs[at]
            products = np.minimum(ours[match.ours], theirs[match.theirs]) * theirs[match.theirs]
            pairs = references.counts[at].text[match.theirs] + shifts[counted[at].text[match.ours]]
            overlap = np.bincount(pairs, products, len(caption))
            norms = our_norms[caption] * their_norms[reference]
            similarity += overlap / np.where(overlap, norms, 1)
        shares = _shares(lengths[caption], references.lengths[reference], sizes[clips][caption])
        return np.bincount(caption, similarity * shares).astype(np.float64)


def reference_shares(references: ReferenceNgrams, lengths: Ints) -> NDArray[np.float64]:
    """What each reference's cosines count in its clip's score, for captions of these lengths."""
    sizes = np.bincount(references.clip)[references.clip]
    return _shares(lengths[references.clip], references.lengths, sizes)


def _shares(ours: Ints, theirs: Ints, references: Ints) -> NDArray[np.float64]:
    """For pairs of a caption and a reference: their lengths, and the clip's count of references."""
    # pycocoevalcap measures a caption's length in pairs of words.
    gaps = np.maximum(1, ours) - np.maximum(1, theirs)
    return 10 / len(ORDERS) / references * np.exp(-(gaps**2) / (2 * _SIGMA**2))


def _weigh(
    counts: Counts, idf: NDArray[np.float64], texts: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each entry's tf-idf, and each text's norm."""
    weights = counts.times * idf[np.minimum(counts.gram, len(idf) - 1)]
    return weights, np.sqrt(np.bincount(counts.text, weights**2, texts))


@MetricSpec(name="cider_d", heading="CIDEr-D", order=7, when="each epoch")
def cider_d(candidates: Candidates) -> Score:
    return candidates.references.prepared(_with_weights)(candidates.texts)


def _with_weights(references: References) -> CiderD:
    return CiderD(references.prepared(ReferenceNgrams))
