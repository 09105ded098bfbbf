"""Cache a large corpus until its files, the flags or the reading code change."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache, cached_property
from importlib import metadata
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from aac.common.digest_cache import read_parts, write_parts
from aac.common.files import digest, file_digest
from aac.common.machine import PACKAGE, cache_folder
from aac.common.source import snapshot
from aac.data.corpus import Corpus, LeftOut, Overlap, Split, pack_clips, unpack_clips
from aac.data.io.audio import Segment
from aac.data.io.observed import ObservedFiles, is_unchanged
from aac.data.layouts.official import MARKS

#: A corpus with fewer clips is read again in a moment.
FEWEST_CLIPS = 1000

_TABLE_READERS = ("pandas", "pyarrow", "PyYAML", "openpyxl")
#: These fields of a corpus are stored in a form of their own.
_LARGE = ("train", "val", "test", "as_listed", "left_out", "overlaps", "fingerprints")


class Undecodable(NamedTuple):
    """A clip whose audio gave an error. The cause may be the disk, so each command tries again."""

    path: Path
    segment: Segment | None
    reason: str


class CorpusCache:
    """The cache may be absent, damaged or read-only."""

    def __init__(self, data: Path, settings: object) -> None:
        """`settings` holds everything else that affects the result, as JSON values."""
        name = digest([str(data), str(data.absolute()), data.is_dir(), settings])
        self._clips = cache_folder() / "corpora-read" / f"{name}.clips"
        self._fingerprints = self._clips.with_suffix(".fingerprints")

    def load(
        self, fails_again: Callable[[Undecodable], bool], read_again: Callable[[], Corpus]
    ) -> Corpus | None:
        """None if anything has changed. `read_again` replaces lost fingerprints."""
        if (parts := read_parts(self._clips)) is None or parts[0] != _reading_code().encode():
            return None
        observed, undecodable = json.loads(parts[1])
        if not is_unchanged(observed) or not all(
            fails_again(Undecodable(Path(path), segment and Segment(*segment), reason))
            for path, segment, reason in undecodable
        ):
            return None
        clips, stored = unpack_clips(parts[3]), json.loads(parts[2])
        train, val, test, *as_listed = (
            Split(name, tuple(map(clips.__getitem__, places))).knowing(known)
            for name, places, known in stored["splits"]
        )
        small: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each
            for name, each in stored["small"].items()
        }
        return Corpus(
            train=train,
            val=val,
            test=test,
            as_listed=tuple(as_listed),
            left_out=tuple(LeftOut(*each) for each in stored["left_out"]),
            overlaps=tuple(Overlap(*each) for each in stored["overlaps"]),
            fingerprints=_StoredFingerprints(self._fingerprints, read_again),
            **small,
        )

    def save(
        self, corpus: Corpus, observed: ObservedFiles, undecodable: Sequence[Undecodable]
    ) -> None:
        clips = [clip for split in corpus.as_listed or corpus.splits for clip in split.clips]
        if len(clips) + len(corpus.left_out) < FEWEST_CLIPS or not observed.is_reliable:
            return
        place_of = {id(clip): place for place, clip in enumerate(clips)}
        splits = [(split, split.summary()) for split in corpus.splits]
        splits += ((split, {}) for split in corpus.as_listed)
        stored = {
            "splits": [(s.name, [place_of[id(c)] for c in s.clips], known) for s, known in splits],
            "left_out": [list(vars(each).values()) for each in corpus.left_out],
            "overlaps": [list(vars(each).values()) for each in corpus.overlaps],
            "small": {
                f.name: getattr(corpus, f.name) for f in fields(corpus) if f.name not in _LARGE
            },
        }
        checks = observed.record(), [(str(path), *rest) for path, *rest in undecodable]
        texts = _reading_code(), json.dumps(checks), json.dumps(stored)
        sizes = {content: len(each) for content, each in corpus.fingerprints.items()}
        with suppress(OSError):
            joined = b"".join(corpus.fingerprints.values())
            write_parts(self._fingerprints, [json.dumps(sizes).encode(), joined])
            write_parts(self._clips, [*(text.encode() for text in texts), pack_clips(clips)])


class _StoredFingerprints(Mapping[str, bytes]):
    """Fingerprints that are loaded on first use, since they are large and seldom needed."""

    def __init__(self, path: Path, read_again: Callable[[], Corpus]) -> None:
        self._path, self._read_again = path, read_again

    @cached_property
    def _by_content(self) -> Mapping[str, bytes]:
        if (parts := read_parts(self._path)) is None:
            return self._read_again().fingerprints
        sizes, joined = json.loads(parts[0]), parts[1]
        spans = pairwise(accumulate(sizes.values(), initial=0))
        return {key: joined[start:end] for key, (start, end) in zip(sizes, spans, strict=True)}

    def __getitem__(self, content: str) -> bytes:
        return self._by_content[content]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_content)

    def __len__(self) -> int:
        return len(self._by_content)


@cache
def _reading_code() -> str:
    ours = [text.decode("latin-1") for path, text in snapshot().items() if path.startswith("data/")]
    below = [file for name in ("common", "config") for file in (PACKAGE / name).glob("[!.]*.py")]
    versions = [
        each.version for name in _TABLE_READERS for each in metadata.distributions(name=name)
    ]
    return digest([ours, list(map(file_digest, [*sorted(below), MARKS])), versions])
