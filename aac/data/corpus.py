"""A corpus as every later step sees it, whatever its layout on disk."""

import gc
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from aac.common.digest_cache import cached_digests, current_digest
from aac.common.files import digest
from aac.data.io.audio import Segment

SPLITS = ("train", "val", "test")
_SUMMARY = ("audio_digest", "caption_digest", "identity_digest", "_folder")


@dataclass(frozen=True)
class Clip:
    name: str
    path: Path
    captions: tuple[str, ...]
    #: These two are known once the file has been checked. A segment has its `content_id`.
    sha256: str = ""
    seconds: float = 0.0
    #: The ids of the recording that it was cut from, where a table gives any.
    sources: tuple[str, ...] = ()
    #: Its part of the file. None for the whole.
    segment: Segment | None = None

    def is_unchanged(self) -> bool:
        """Whether its file has the content that it had while planning."""
        return not self.sha256 or self.sha256.startswith(current_digest(self.path))


def content_id(sha256: str, segment: Segment | None) -> str:
    """Identify a clip's audio by its file's digest, plus its times if it is a segment."""
    return sha256 if segment is None else f"{sha256} {segment.start!r} {segment.end!r}"


def parse_content_id(content: str) -> tuple[str, Segment | None]:
    sha256, *times = content.split(" ")
    return sha256, Segment(*map(float, times)) if times else None


def pack_clips(clips: Sequence[Clip]) -> bytes:
    """Serialise clips as JSON columns, which is several times faster than pickling them."""
    paths = [str(clip.path) for clip in clips]
    files = [path.rpartition("/")[2] for path in paths]
    folders: dict[str, int] = {}
    places = [
        folders.setdefault(path.removesuffix(file), len(folders))
        for path, file in zip(paths, files, strict=True)
    ]
    others = ("name", "captions", "sha256", "seconds", "sources", "segment")
    columns = [list(folders), places, files, *(list(map(attrgetter(n), clips)) for n in others)]
    return json.dumps(columns, separators=(",", ":")).encode()


def unpack_clips(packed: bytes) -> tuple[Clip, ...]:
    collecting = gc.isenabled()
    gc.disable()  # it would search these millions of objects for cycles again and again
    try:
        written, places, files, names, captions, contents, seconds, ids, times = json.loads(packed)
        folders = list(map(Path, written))
        paths = (folders[place] / file for place, file in zip(places, files, strict=True))
        captions, ids = list(map(tuple, captions)), list(map(tuple, ids))
        segments = (each and Segment(*each) for each in times)
        return tuple(map(Clip, names, paths, captions, contents, seconds, ids, segments))
    finally:
        if collecting:
            gc.enable()


@dataclass(frozen=True)
class LeftOut:
    """A clip that a table names and no run can use."""

    split: str
    file: str
    kind: Literal["missing", "damaged", "no caption", "overlap", "too long"]
    reason: str


@dataclass(frozen=True)
class Overlap:
    """A clip whose recording is also in a later split, and a clip of that recording there."""

    split: str
    file: str
    by: Literal["file", "audio", "source"]
    other_split: str
    other_file: str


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

    @cached_property
    def identity_digest(self) -> str:
        """A digest of everything that leakage matching uses. It is in no step's key."""
        return digest([self.audio_digest, [clip.sources for clip in self.clips]])

    @property
    def folder(self) -> Path:
        """The innermost folder that holds all its files."""
        return Path(self._folder)

    @cached_property
    def _folder(self) -> str:
        folders = {str(clip.path).removesuffix(clip.path.name) for clip in self.clips}
        return os.path.commonpath(list(folders) or [""])

    @property
    def captions(self) -> list[tuple[str, ...]]:
        return [clip.captions for clip in self.clips]

    def summary(self) -> dict[str, str]:
        """The values that are slow to compute, so that `knowing` can restore them from a cache."""
        return {name: getattr(self, name) for name in _SUMMARY}

    def knowing(self, summary: Mapping[str, str]) -> "Split":
        vars(self).update(summary)
        return self

    @cached_property
    def _packed(self) -> bytes:
        return pack_clips(self.clips)

    def __getstate__(self) -> dict[str, object]:
        """A split travels to every trial, and is packed only for the first."""
        known = {name: value for name, value in vars(self).items() if name in _SUMMARY}
        return {"name": self.name, "_packed": self._packed, "_folder": self._folder, **known}

    if not TYPE_CHECKING:  # a type checker would then allow any attribute

        def __getattr__(self, name):
            """A trial unpacks only the clips that it reads, and so not those of its parents."""
            if name != "clips":
                raise AttributeError(f"A Split has no attribute {name!r}")
            return vars(self).setdefault(name, unpack_clips(vars(self)["_packed"]))


@dataclass(frozen=True)
class Corpus:
    name: str
    synthetic: bool
    train: Split
    val: Split
    test: Split
    layout: str = ""
    #: One line on which columns of its tables were used.
    columns: str = field(default="", compare=False)
    #: What a reader of its results must know, such as a split that was drawn.
    notes: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    #: "Clotho" or "AudioCaps" if these are its published splits, which keep their overlaps.
    official: str = ""
    #: Whether its tables have AudioCaps' own ids, as any version or part of AudioCaps does.
    has_audiocaps_ids: bool = False
    #: The splits that it does not name, and that were drawn from its training clips.
    drawn: tuple[str, ...] = ()
    overlaps: tuple[Overlap, ...] = ()
    #: The splits before any clip was moved or left out for overlap; empty if nothing matched.
    as_listed: tuple[Split, ...] = field(default=(), repr=False)
    #: By file digest. They are not on the clips, which travel to every trial.
    fingerprints: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.val, self.test

    @property
    def digest(self) -> str:
        return digest([[split.audio_digest, split.caption_digest] for split in self.splits])

    def copied(self, source: Path, target: Path) -> "Corpus":
        """The same corpus in `target`, which holds a copy of the folder `source`."""

        def moved(split: Split) -> Split:
            clips = (replace(c, path=target / c.path.relative_to(source)) for c in split.clips)
            return Split(split.name, tuple(clips))

        train, val, test = map(moved, self.splits)
        listed = tuple(map(moved, self.as_listed))
        return replace(self, train=train, val=val, test=test, as_listed=listed)


def joint_digest(corpora: Sequence[Corpus]) -> str:
    """One digest for several corpora. A single corpus keeps its own digest."""
    digests = [corpus.digest for corpus in corpora]
    return digest(digests) if digests[1:] else digests[0]


def largest_m(captions: Iterable[Sequence[str]]) -> int:
    """The largest M such that more than half of the clips have at least M captions."""
    counts = sorted(map(len, captions), reverse=True)
    return counts[len(counts) // 2] if counts else 0
