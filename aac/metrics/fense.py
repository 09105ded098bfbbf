"""FENSE, FER and SPIDEr-FL. Each model must reproduce published values before it is used.

Those values are from CoNeTTE's results on Clotho's evaluation split (Labbé et al., arXiv
2309.00454). The references are by Clotho's annotators (Drossos, Lipping and Virtanen), and are
under the terms in NOTICE.md.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from aac.config.registry import MetricSpec
from aac.metrics.fense_models import FenseModels
from aac.metrics.fluency import DetectorFiles, ErrorDetector, error_rate, penalised
from aac.metrics.sbert import SentenceModel, SentenceSimilarity
from aac.metrics.score import Candidates, Failed, Outside, Score, Unavailable

#: In `outside`: `sbert_sim` under FENSE's own sentence model. It is no metric of its own.
FENSE_SIMILARITY = "fense_similarity"
PUBLISHED_PROBABILITIES = {
    "a coin is dropped into a glass eight times": 0.982144,
    "a person is playing a drum with a stick": 0.875553,
    "water is dripping from a faucet into a sink": 0.313991,
    "a crow caws in the background while a bird chirps in the distance": 0.003128,
}
#: By caption: its references, and its similarity to them.
PUBLISHED_SIMILARITIES = {
    "a man is speaking in the background as a train passes by": (
        (
            "a machine is running and a man is speaking",
            "a male is talking while a machine is on",
            "a man over an intercom is speaking to passengers",
            "a train in the background of a man speaking",
            "train in the background of a man speaking",
        ),
        0.623244,
    ),
}
#: Far above the rounding of other hardware, and far below the gap to another model.
_TOLERANCE = 1e-3


def fense_parts(models: FenseModels) -> dict[str, Outside]:
    """What a `Scorer` needs in `outside` for the three metrics. A model is loaded at first use."""

    def errors(captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        return error_rate(checked_detector(models)(captions))

    def similarity(captions: Sequence[str], references: Sequence[Sequence[str]]) -> Score:
        return checked_similarity(models)(captions, references)

    return {"fer": errors, FENSE_SIMILARITY: similarity}


def checked_detector(models: FenseModels) -> ErrorDetector:
    if isinstance(models.detector, str):
        raise Unavailable(models.detector)
    detector = _detector(models.detector)
    found = detector(list(PUBLISHED_PROBABILITIES))
    remedy = "the file is right, so install the torch and transformers of constraints.txt"
    _compare(models.detector.checkpoint, found, PUBLISHED_PROBABILITIES, remedy)
    return detector


def checked_similarity(models: FenseModels) -> SentenceSimilarity:
    if isinstance(models.sentences, str):
        raise Unavailable(models.sentences)
    similarity = _similarity(models.sentences)
    references = [clip for clip, _ in PUBLISHED_SIMILARITIES.values()]
    found = similarity(list(PUBLISHED_SIMILARITIES), references).per_clip
    published = {caption: value for caption, (_, value) in PUBLISHED_SIMILARITIES.items()}
    _compare(models.sentences.folder, found, published, "move it away and run `aac fetch fense`")
    return similarity


@lru_cache(maxsize=1)
def _detector(files: DetectorFiles) -> ErrorDetector:
    return ErrorDetector(files)


@lru_cache(maxsize=1)
def _similarity(model: SentenceModel) -> SentenceSimilarity:
    return SentenceSimilarity(model)


def _compare(
    model: Path, found: Sequence[float], published: Mapping[str, float], remedy: str
) -> None:
    for value, (caption, expected) in zip(found, published.items(), strict=True):
        if not abs(value - expected) <= _TOLERANCE:
            raise Failed(
                f"{model} gives {value:.4f} for '{caption}', where FENSE's model gives "
                f"{expected:.4f}; {remedy}"
            )


@MetricSpec(
    name="fense",
    heading="FENSE",
    order=11,
    english=True,
    uses=("fer",),
    models=("detector", "fense"),
)
def fense(candidates: Candidates) -> Score:
    errors = candidates.score("fer")  # first, so that nothing else is loaded in vain
    similarity = candidates.outside[FENSE_SIMILARITY](candidates.texts, candidates.references)
    return penalised(similarity, errors)


@MetricSpec(name="fer", heading="FER", order=12, better="lower", english=True, models=("detector",))
def fer(candidates: Candidates) -> Score:
    # The detector handles punctuation itself.
    return candidates.outside["fer"](candidates.raw, candidates.references)


@MetricSpec(
    name="spider_fl",
    heading="SPIDEr-FL",
    order=13,
    english=True,
    uses=("fer", "spider"),
    models=("detector",),
)
def spider_fl(candidates: Candidates) -> Score:
    errors = candidates.score("fer")
    return penalised(candidates.score("spider"), errors)
