"""Which clips are one recording: the same file, the same audio, or the same source id."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from aac.common.digest_cache import current_digest, remembered_result
from aac.common.files import digest
from aac.data.corpus import parse_content_id
from aac.data.io.audio import AudioError
from aac.data.io.source_ids import recording_id
from aac.data.leakage import audio_fingerprint
from aac.data.leakage.audio_fingerprint import (
    SILENCE,
    SIZE,
    Audio,
    bands,
    read_for_fingerprint,
    unpacked,
)
from aac.data.leakage.similar_pairs import similar_pairs
from aac.data.leakage.waveforms import compare_waveforms, is_same_audio

#: Clips whose fingerprints are this similar have their waveforms compared.
CANDIDATE = 0.25
#: Where a file is gone, fingerprints decide alone.
SAME_FINGERPRINT = 0.5
#: A copy at a lower sample rate may keep little of the whole band, but seldom less than this.
_DISSIMILAR = 0.1
#: Part of the cache's name. Raise it when other pairs would be found.
VERSION = 2

Evidence = Literal["file", "audio", "source"]


class Identity(NamedTuple):
    """All that matching knows of a clip."""

    sha256: str
    fingerprint: bytes
    #: The ids of the recording that it was cut from, such as `youtube_id:7fmOlUlwoNg`.
    sources: tuple[str, ...] = ()
    #: Where its file is, or once was.
    path: Path | None = None

    @property
    def recordings(self) -> list[str]:
        """Its source ids, and its file, of which other clips may be other parts."""
        file, segment = parse_content_id(self.sha256)
        own = [f"file:{file}"] if segment or self.fingerprint != SILENCE else []
        return [*map(recording_id, self.sources), *own]


class Match(NamedTuple):
    #: The index of the other clip.
    other: int
    by: Evidence


class DisjointSets:
    """Disjoint sets of numbers. The lowest number stands for its set."""

    def __init__(self) -> None:
        self._parent: dict[int, int] = {}

    def of(self, member: int) -> int:
        root = member
        while root in self._parent:
            root = self._parent[root]
        while member != root:
            self._parent[member], member = root, self._parent[member]
        return root

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.of(first), self.of(second)))
        if low != high:
            self._parent[high] = low


def recordings(clips: Sequence[Identity], among: int | None = None) -> list[Match | None]:
    """For each clip, the first clip of its recording; None for that first one itself.

    Matches are followed through other clips. With `among`, audio is compared only with that of
    the first so many clips and their recordings, which is quicker where only these matter.
    """
    audio, groups = DisjointSets(), DisjointSets()
    first_with: dict[str, int] = {}
    for index, clip in enumerate(clips):
        for recording in clip.recordings:
            groups.join(index, first_with.setdefault(recording, index))
    every, count = range(len(clips)), len(clips) if among is None else among
    waiting, rest = list(every[:count]), list(every[count:])
    while waiting:
        found = _audio_groups(clips, [*waiting, *rest], waiting)
        for index in every:
            audio.join(index, found.of(index))
            groups.join(index, found.of(index))
        waiting = [index for index in rest if groups.of(index) < count]
        rest = [index for index in rest if groups.of(index) >= count]
    return [
        None if (first := groups.of(index)) == index else _match(clips, index, first, audio)
        for index in range(len(clips))
    ]


def matches(clips: Sequence[Identity], others: Sequence[Identity]) -> list[Match | None]:
    """For each of `clips`, one of `others` with its file, its audio or one of its source ids."""
    every, count = [*others, *clips], len(others)
    audio = _audio_groups(every, range(count, len(every)), range(count))
    by_file = {other.sha256: n for n, other in enumerate(others) if other.fingerprint != SILENCE}
    by_source = {each: n for n, other in enumerate(others) for each in other.recordings}
    found: list[Match | None] = []
    for index, clip in enumerate(clips, start=count):
        sources = [by_source[each] for each in clip.recordings if each in by_source]
        if clip.sha256 in by_file:
            found.append(Match(by_file[clip.sha256], "file"))
        elif audio.of(index) < count:
            found.append(Match(audio.of(index), "audio"))
        else:
            found.append(Match(sources[0], "source") if sources else None)
    return found


def candidates(left: Sequence[bytes], right: Sequence[bytes]) -> list[tuple[int, int]]:
    """The indices of the fingerprints that are similar in some band."""
    pairs = set()
    for band in (0, 1):
        rows, columns = (
            {n: part for n, each in enumerate(side) if (part := bands(each).get(band))}
            for side in (left, right)
        )
        if rows and columns:
            vectors = unpacked(list(rows.values()))
            others = vectors if left is right else unpacked(list(columns.values()))
            row_indices, column_indices = list(rows), list(columns)
            for row, column in similar_pairs(vectors, others, CANDIDATE, enough=0.9):
                pairs.add((row_indices[row], column_indices[column]))
    return sorted(pairs)


def fingerprint_similarity(first: bytes, second: bytes) -> float:
    """The cosine similarity in the first band that both have, or 0 if they differ in any."""
    ones, others = bands(first), bands(second)
    pairs = (unpacked([ones[n], others[n]]).astype(float) for n in ones if n in others)
    similarities = [float(a @ b / np.sqrt((a @ a) * (b @ b))) for a, b in pairs]
    return similarities[0] if min(similarities) >= _DISSIMILAR else 0.0


def counted_evidence(evidence: Iterable[str]) -> str:
    """As in "2 by the same file, 1 by the same source id"."""
    seen = list(evidence)
    words = {"file": "file", "audio": "audio", "source": "source id"}
    return ", ".join(f"{seen.count(by)} by the same {words[by]}" for by in words if by in seen)


def _match(clips: Sequence[Identity], index: int, first: int, audio: DisjointSets) -> Match:
    if audio.of(index) != audio.of(first):
        return Match(first, "source")
    return Match(first, "file" if clips[index].sha256 == clips[first].sha256 else "audio")


def _audio_groups(
    clips: Sequence[Identity], left: Sequence[int], right: Sequence[int]
) -> DisjointSets:
    """Equal files or samples are joined anywhere, and other copies between `left` and `right`."""
    groups = DisjointSets()
    first_with: dict[bytes | str, int] = {}
    for index, clip in enumerate(clips):
        if clip.fingerprint != SILENCE:
            content = clip.fingerprint if len(clip.fingerprint) < SIZE else clip.sha256
            groups.join(index, first_with.setdefault(content, index))
    rows, columns = (
        sorted({groups.of(n) for n in side if len(clips[n].fingerprint) >= SIZE})
        for side in (left, right)
    )
    if rows and columns:
        sides = [digest([f"{n}:{clips[n].sha256}" for n in side]) for side in (rows, columns)]
        key = [VERSION, audio_fingerprint.VERSION, *sides]
        for pair in remembered_result("matches", key, lambda: _same_audio(clips, rows, columns)):
            groups.join(*pair)
    return groups


def _same_audio(clips: Sequence[Identity], rows: list[int], columns: list[int]) -> list[list[int]]:
    left = [clips[index].fingerprint for index in rows]
    right = left if rows == columns else [clips[index].fingerprint for index in columns]
    groups, pairs, read = DisjointSets(), [], lru_cache(maxsize=8)(_audio)
    tried = set()
    for row, column in candidates(left, right):
        first, second = rows[row], columns[column]
        if groups.of(first) == groups.of(second) or (second, first) in tried:
            continue
        tried.add((first, second))
        one, other = read(clips[first]), read(clips[second])
        if one is None or other is None:
            same = fingerprint_similarity(left[row], right[column]) >= SAME_FINGERPRINT
        else:
            same = is_same_audio(compare_waveforms(one, other))
        if same:
            groups.join(first, second)
            pairs.append([first, second])
    return pairs


def _audio(clip: Identity) -> Audio | None:
    """None where the clip's file is gone, or is now another."""
    with suppress(OSError, AudioError):
        sha256, segment = parse_content_id(clip.sha256)
        if clip.path and clip.path.is_file() and current_digest(clip.path) == sha256:
            return read_for_fingerprint(clip.path, segment)
    return None
