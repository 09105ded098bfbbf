"""A corpus as every later step sees it, whatever its layout on disk."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from aac.store.digest_cache import cached_digests
from aac.store.files import digest

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Clip:
    name: str
    path: Path
    captions: tuple[str, ...]
    #: These two are known once the file has been checked.
    sha256: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class LeftOut:
    """A clip that a table names and no run can use."""

    split: str
    file: str
    kind: Literal["missing", "damaged", "no caption"]
    reason: str


@dataclass(frozen=True)
class Split:
    """Clips in order of name, so that the order of a table's rows changes nothing."""

    name: str
    clips: tuple[Clip, ...]

    @cached_property
    def audio_digest(self) -> str:
        contents = [clip.sha256 for clip in self.clips]
        if not all(contents):
            contents = cached_digests([clip.path for clip in self.clips])
        return digest([[clip.name, sha] for clip, sha in zip(self.clips, contents, strict=True)])

    @cached_property
    def caption_digest(self) -> str:
        return digest([[clip.name, clip.captions] for clip in self.clips])

    @property
    def captions(self) -> list[tuple[str, ...]]:
        return [clip.captions for clip in self.clips]


@dataclass(frozen=True)
class Corpus:
    name: str
    synthetic: bool
    train: Split
    val: Split
    test: Split
    layout: str = ""
    #: What a reader of its results must know, such as a split that was drawn.
    notes: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.val, self.test

    @property
    def digest(self) -> str:
        return digest([[split.audio_digest, split.caption_digest] for split in self.splits])

    def largest_m(self, merged: bool = False) -> int:
        """The number of captions that more than half the training clips have."""
        counts = sorted(map(len, self.train.captions + self.val.captions * merged), reverse=True)
        return counts[len(counts) // 2] if counts else 0
