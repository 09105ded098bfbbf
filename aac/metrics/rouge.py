"""ROUGE-L as pycocoevalcap defines it: the best precision and the best recall, with β = 1.2."""

from collections.abc import Sequence
from statistics import fmean

from aac.metrics.score import Score

_BETA = 1.2


class RougeL:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        # Split on spaces alone: the tokenizer joins "1 1/2" with a no-break space.
        self._references = [[_Reference(text.split(" ")) for text in clip] for clip in references]

    def __call__(self, captions: Sequence[str]) -> Score:
        per_clip = list(map(_f_measure, captions, self._references))
        return Score(fmean(per_clip), per_clip)


class _Reference:
    def __init__(self, words: list[str]) -> None:
        self.length = len(words)
        self._positions: dict[str, int] = {}
        for position, word in enumerate(words):
            self._positions[word] = self._positions.get(word, 0) | 1 << position

    def common(self, words: list[str]) -> int:
        """The longest common subsequence's length, with a row of its table held in one integer."""
        row = full = (1 << self.length) - 1
        for word in words:
            matches = row & self._positions.get(word, 0)
            row = ((row + matches) | (row - matches)) & full
        return self.length - row.bit_count()


def _f_measure(caption: str, references: list[_Reference]) -> float:
    words = caption.split(" ")
    common = [reference.common(words) for reference in references]
    if not caption or not any(common):
        return 0.0
    precision = max(common) / len(words)
    recall = max(n / reference.length for n, reference in zip(common, references, strict=True))
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)
