"""A corpus as every later step sees it, whatever its layout on disk."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aac.store.digest_cache import cached_digests
from aac.store.files import digest


@dataclass(frozen=True)
class Clip:
    name: str
    path: Path
    captions: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """Clips in order of name, so that the order of a table's rows changes nothing."""

    name: str
    clips: tuple[Clip, ...]

    @cached_property
    def audio_digest(self) -> str:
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

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.val, self.test

    @property
    def digest(self) -> str:
        return digest([[split.audio_digest, split.caption_digest] for split in self.splits])
