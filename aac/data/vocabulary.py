"""Captions as the models see them: words, and their numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

PAD, START, END, UNKNOWN = range(4)
_SPECIAL = ("<pad>", "<sos>", "<eos>", "<unk>")

_WORD = re.compile(r"[^\s'-]+(?:['-][^\s'-]+)*")


class _Blanks(dict[int, str]):
    """A `str.translate` table that turns all but letters, digits, `'` and `-` into spaces."""

    def __missing__(self, code: int) -> str:
        character = chr(code).replace("’", "'")
        kept = unicodedata.category(character)[0] in "LMN" or character in "'-"
        return self.setdefault(code, character if kept else " ")


_BLANKS = _Blanks()


def words(caption: str) -> list[str]:
    """Lower case, without punctuation.

    An apostrophe or hyphen inside a word stays, so that a model's `man's` and `high-pitched`
    match the references' when they are scored.
    """
    return _WORD.findall(caption.lower().translate(_BLANKS))


class Special(NamedTuple):
    start: int
    end: int
    #: Never generated.
    banned: tuple[int, ...]


class Vocabulary:
    special = Special(START, END, banned=(PAD, START, UNKNOWN))

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._numbers = {token: number for number, token in enumerate(self.tokens)}

    @classmethod
    def of(cls, captions: Iterable[Sequence[str]]) -> "Vocabulary":
        """Every word in the captions of some clips, which must be training clips."""
        seen = {word for clip in captions for caption in clip for word in words(caption)}
        return cls([*_SPECIAL, *sorted(seen)])

    def __len__(self) -> int:
        return len(self.tokens)

    def stored(self) -> Any:
        """As JSON."""
        return self.tokens

    def encode(self, caption: str) -> list[int]:
        """The caption's words between a start and an end token."""
        return [START, *(self._numbers.get(word, UNKNOWN) for word in words(caption)), END]

    def encode_clips(self, captions: Iterable[Sequence[str]]) -> list[list[list[int]]]:
        return [[self.encode(caption) for caption in clip] for clip in captions]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self.tokens[number] for number in numbers if number >= len(_SPECIAL))
