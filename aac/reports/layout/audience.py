"""Text that reads differently in the report and in a paper."""

import re
from typing import Self

# A plan stores its notes as plain text. A sentence of them is for whoever runs the sweep if it
# names a flag, a command, a setting, or a file or column of the input, or gives advice.
_FOR_THE_OPERATOR = re.compile(
    r"(?<![\w-])--[a-z]|`|\b[Cc]olumns?\b"
    r"|(?<!\S)[^\s=]+\.(csv|tsv|txt|jsonl?|parquet|xlsx|ya?ml)\b"
    r"|has no effect on any|\bfits no (cell|row)|No setting names|sweep file's|holds no audio"
    r"|Train that|Say which|To read|Published rows\b.* left out|encoder\.lr sets it"
    r"|extra_metric=fer"
)
_ADVICE = re.compile(
    r"; (train\.warmup_epochs shortens it|train\.tokens=characters is meant for it)"
)
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-]|encoder\.lr)")


class Prose(str):
    """A title or a note as the report prints it. `paper` takes its place in a paper."""

    paper: str

    def __new__(cls, text: str, paper: str) -> Self:
        made = super().__new__(cls, text)
        made.paper = paper
        return made

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self.paper


def for_paper(text: str) -> str:
    return text.paper if isinstance(text, Prose) else text


def aside(text: str) -> Prose:
    """A note for whoever runs the sweep, which a paper leaves out."""
    return Prose(text, "")


def with_hint(text: str, hint: str) -> Prose:
    """A paper has the text, and not the hint."""
    return Prose(f"{text} {hint}", text)


def stored_note(text: str) -> Prose:
    if isinstance(text, Prose):
        return text
    sentences = _SENTENCE_END.split(_ADVICE.sub("", text))
    return Prose(text, " ".join(s for s in sentences if not _FOR_THE_OPERATOR.search(s)))
