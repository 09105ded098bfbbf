"""Score any number of systems against one set of references, which is prepared once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from aac.metrics.bleu import Bleu
from aac.metrics.cider import CiderD
from aac.metrics.java import java_command
from aac.metrics.meteor import Meteor
from aac.metrics.rouge import RougeL
from aac.metrics.score import METRICS, ORDERS, Score, Unavailable
from aac.metrics.tokenizer import tokenize


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, Score]
    #: Why, for each metric that is not in `metrics`.
    unavailable: dict[str, str]
    #: Whether every caption is known to be split as the PTB tokenizer splits it.
    exact_tokens: bool


class Scorer:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        tokenized = tokenize([text for clip in references for text in clip])
        texts = iter(tokenized.texts)
        self._references = [list(islice(texts, len(clip))) for clip in references]
        self._exact = tokenized.exact
        self._bleu = Bleu(self._references)
        self._rouge = RougeL(self._references)
        self._cider = CiderD(self._references)

    def __call__(self, captions: Sequence[str], meteor: Meteor) -> Scores:
        """Every metric, for a caption per clip in the references' order."""
        texts, exact = tokenize(captions)
        found = {f"bleu_{n}": score for n, score in zip(ORDERS, self._bleu(texts), strict=True)}
        found["rouge_l"] = self._rouge(texts)
        unavailable = {}
        for name, metric in (
            ("meteor", lambda: meteor(texts, self._references)),
            ("cider_d", lambda: self._cider(texts)),
        ):
            try:
                found[name] = metric()
            except Unavailable as reason:
                unavailable[name] = str(reason)
        ordered = {name: found[name] for name in METRICS if name in found}
        return Scores(ordered, unavailable, exact and self._exact)


def lacking_here() -> dict[str, str]:
    """The metrics that this machine cannot compute, and why."""
    try:
        java_command()
    except Unavailable as reason:
        return {"meteor": str(reason)}
    return {}
