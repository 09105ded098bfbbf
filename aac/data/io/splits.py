"""The common names of the three splits, and a seeded draw of those that a corpus does not have."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from aac.common.errors import InputError

#: `dev` and `eval` mean what the other names leave free.
_MEANINGS = {
    "train": ("train", "training", "fit"),
    "val": ("val", "valid", "validation", "validate"),
    "test": ("test", "testing"),
    "dev": ("dev", "development"),
    "eval": ("eval", "evaluation"),
}
_MEANING = {word: meaning for meaning, words in _MEANINGS.items() for word in words}
TITLES = {"train": "training", "val": "validation", "test": "test"}
SEED = 0
_SHARE, _MIN_CLIPS = 0.1, 2


@lru_cache(maxsize=1024)
def split_word(name: str) -> str | None:
    """The one of train, val, test, dev and eval that a name holds."""
    found = {_MEANING[word] for word in re.findall("[a-z]+", name.lower()) if word in _MEANING}
    return found.pop() if len(found) == 1 else None


def assign(words: Collection[str], where: object, only_tested: bool = False) -> dict[str, str]:
    """Map split words to splits. The meaning of `dev` and `eval` depends on the other words."""
    meant = {word: word for word in words}
    if "dev" in words:
        meant["dev"] = "val" if "train" in words else "train"
    if "eval" in words:
        meant["eval"] = "val" if "test" in words else "test"
    if len(set(meant.values())) < len(meant) or not (only_tested or "train" in meant.values()):
        raise InputError(
            f"{where} has the splits {', '.join(sorted(words))}, which cannot be mapped to one "
            "training, one validation and one test split. Rename them to train, val and test."
        )
    return meant


def draw(
    names: Iterable[str], missing_splits: list[str], where: object
) -> tuple[dict[str, str], str]:
    """Choose the training clips that move to each missing split, and return a note about it.

    A clip's place in the order depends on its name alone, so adding clips moves few others.
    """
    order = sorted(names, key=_rank)
    count = _count(len(order))
    titles = " or ".join(TITLES[split] for split in missing_splits)
    if len(order) <= count * len(missing_splits):
        raise InputError(
            f"{where} names no {titles} split, and {len(order)} clips are too few to split at "
            "random. Add more clips, or add a split column."
        )
    # The test clips come first, so they are the same whether or not validation is drawn.
    drawn = {
        name: split
        for place, split in enumerate(reversed(missing_splits))
        for name in order[place * count : (place + 1) * count]
    }
    each = " for each" if len(missing_splits) > 1 else ""
    return drawn, (
        f"The corpus names no {titles} split, so {count} of its {len(order)} training clips were "
        f"drawn{each}, by clip, with seed {SEED}."
    )


def draw_recordings(
    recordings: Sequence[Sequence[str]],
    missing_splits: Sequence[str],
    where: object,
    advice: str = "",
) -> dict[str, str]:
    """As `draw`, but the clips of a recording, given by their names, stay together."""
    clips = sum(map(len, recordings))
    count = _count(clips)

    def draw_order(names: Sequence[str]) -> tuple[int, bytes]:
        """A recording that would more than fill a split comes last, and the largest very last."""
        return max(len(names), count), _rank(min(names))

    waiting = sorted(recordings, key=draw_order, reverse=True)
    drawn: dict[str, str] = {}
    for split in reversed(missing_splits):
        taken: list[str] = []
        while len(taken) < count and len(waiting) > 1:
            taken += waiting.pop()
        if len(taken) < _MIN_CLIPS:
            raise InputError(
                f"{where} names no {TITLES[split]} split, and has too few different recordings to "
                f"split at random: {len(recordings)}, in {clips} clips. Clips with the same audio "
                f"or source id count as one recording. Add more recordings.{advice}"
            )
        drawn |= dict.fromkeys(taken, split)
    return drawn


def _rank(name: str) -> bytes:
    return hashlib.sha256(f"{SEED}:{name.strip()}".encode()).digest()


def _count(clips: int) -> int:
    return max(_MIN_CLIPS, round(_SHARE * clips))
