"""Captions as the models see them: tokens and their ids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

PAD, START, END, UNKNOWN = range(4)
_SPECIAL = ("<pad>", "<sos>", "<eos>", "<unk>")

_WORD = re.compile(r"[^\s'-]+(?:['-][^\s'-]+)*")
_ATTACHED = ("Mn", "Mc", "Me", "Cf")
#: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_SPACELESS = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


class _PunctuationToSpace(dict[int, str]):
    """A `str.translate` table that blanks all but letters, digits, joiners, `'` and `-`."""

    def __missing__(self, code: int) -> str:
        character = chr(code).replace("’", "'")
        kept = unicodedata.category(character)[0] in "LMN" or character in "'-\u200c\u200d"
        return self.setdefault(code, character if kept else " ")


_PUNCTUATION_TO_SPACE = _PunctuationToSpace()


def words(caption: str) -> list[str]:
    """Lower case, without punctuation.

    An apostrophe or hyphen inside a word stays, so that a model's `man's` and `high-pitched`
    match the references' when they are scored.
    """
    return _WORD.findall(caption.lower().translate(_PUNCTUATION_TO_SPACE))


def letters(caption: str) -> list[str]:
    """The characters of `words`, each with its accents or vowel signs, and the spaces between."""
    found: list[str] = []
    for character in " ".join(words(caption)):
        if found and found[-1] != " " and unicodedata.category(character) in _ATTACHED:
            found[-1] += character
        else:
            found.append(character)
    return found


def spelled_out(caption: str) -> str:
    """The caption as a scorer takes it by characters: each is a word."""
    return " ".join(letter for letter in letters(caption) if letter != " ")


def lacks_spaces(captions: Sequence[Sequence[str]]) -> bool:
    """Whether most letters are of a script such as Chinese, Japanese or Thai."""
    text = "".join(word for clip in captions[:500] for each in clip for word in words(each))
    return 2 * len(_SPACELESS.findall(text)) > len(text)


class Special(NamedTuple):
    start: int
    end: int
    #: Never generated.
    banned: tuple[int, ...]


class Vocabulary:
    special = Special(START, END, banned=(PAD, START, UNKNOWN))

    def __init__(self, tokens: Sequence[str], characters: bool = False) -> None:
        self.tokens, self._characters = list(tokens), characters
        self.has_whole_words = not characters
        self._ids = {token: number for number, token in enumerate(self.tokens)}

    @classmethod
    def of(cls, captions: Iterable[Sequence[str]], characters: bool = False) -> "Vocabulary":
        """Every word or character in the captions of some clips, which must be training clips."""
        split = letters if characters else words
        seen = {token for clip in captions for caption in clip for token in split(caption)}
        return cls([*_SPECIAL, *sorted(seen)], characters)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def learnt(self) -> int:
        """How many of the tokens come from captions."""
        return len(self) - len(_SPECIAL)

    def stored(self) -> Any:
        """As JSON."""
        return {"characters": self.tokens} if self._characters else self.tokens

    def encode(self, caption: str) -> list[int]:
        """The caption's tokens between a start and an end token."""
        tokens = letters(caption) if self._characters else words(caption)
        return [START, *(self._ids.get(token, UNKNOWN) for token in tokens), END]

    def encode_clips(self, captions: Iterable[Sequence[str]]) -> list[list[list[int]]]:
        return [[self.encode(caption) for caption in clip] for clip in captions]

    def decode(self, numbers: Iterable[int]) -> str:
        tokens = [self.tokens[number] for number in numbers if number >= len(_SPECIAL)]
        return " ".join("".join(tokens).split() if self._characters else tokens)
