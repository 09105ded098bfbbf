"""A score's signature: who scored it, and on what. It is `field:value|field:value`."""

import re

#: Raised when a score of the same captions would change.
VERSION = 1
#: The tokenizer's name where an unusual caption needed Java and went without.
UNVERIFIED = "ptb-unverified"

_WHAT_WAS_SCORED = ("clips", "references", "audio")


def sign(
    exact_tokens: bool, clips: int, references: str, audio: str | None, sbert: str | None
) -> str:
    """`references` is a digest of the clips' names and captions, and `audio` of their sound."""
    fields = {
        "scorer": "aac-sweep",
        "version": VERSION,
        "tokenizer": "ptb" if exact_tokens else UNVERIFIED,
        "clips": clips,
        "references": references[:10],
        "audio": audio and audio[:10],
        "sbert": sbert and re.sub(r"[|\s]", "_", sbert),
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items() if value is not None)


def differences(a: str, b: str) -> list[str]:
    """The fields that both signatures have, with unlike values."""
    ours, theirs = _fields(a), _fields(b)
    return [name for name, value in ours.items() if theirs.get(name, value) != value]


def comparable(a: str, b: str, metric: str) -> bool:
    """Whether `metric` measures the same thing on the same clips under both signatures."""
    decisive = (*_WHAT_WAS_SCORED, "sbert") if metric == "sbert_sim" else _WHAT_WAS_SCORED
    return not any(name in decisive for name in differences(a, b))


def _fields(signature: str) -> dict[str, str]:
    return dict(part.partition(":")[::2] for part in signature.split("|") if part)
