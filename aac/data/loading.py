"""Read a corpus in any layout, and check every audio file before anything is trained on it."""

import math
import os
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from aac.common.digest_cache import OnProgress, current_digest, remembered
from aac.common.errors import InputError, listed
from aac.data.corpus import SPLITS, Clip, Corpus, LeftOut, Split, content_id
from aac.data.corpus_cache import CorpusCache, Undecodable
from aac.data.io.audio import AudioError, Segment
from aac.data.io.columns import ReadOptions
from aac.data.io.observed import ObservedFiles
from aac.data.io.source_ids import renaming_advice, shared_sources
from aac.data.io.splits import TITLES
from aac.data.layouts.clotho import SYNTHETIC_MARK
from aac.data.layouts.detection import detect
from aac.data.layouts.listing import Listing, list_clips
from aac.data.layouts.manifest import INCOMPLETE
from aac.data.leakage import audio_fingerprint as fingerprinting
from aac.data.leakage.matching import counted_evidence
from aac.data.leakage.overlap import separated

#: Part of the cache's name. Raise it when `_inspect` would judge a file differently.
_CHECKS = 2
_MOST_NAMED = 10


def read_corpus(
    data: Path,
    skip_bad: bool = False,
    on_progress: OnProgress | None = None,
    options: ReadOptions | None = None,
    only_tested: bool = False,
) -> Corpus:
    """A corpus that a sweep can run on, or an error that says what is wrong with it.

    With `only_tested`, only its test split is needed and read, and the other two are empty. If it
    names no test split, all three are empty, and "test" is in `drawn`.
    """
    corpus = survey(data, on_progress, options, only_tested)
    if only_tested and corpus.drawn:
        return corpus
    if (bad := unusable(corpus)) and not skip_bad:
        lines = [f"  {clip.split}: {clip.file!r}: {clip.reason}" for clip in bad[:_MOST_NAMED]]
        if bad[_MOST_NAMED:]:
            lines.append(f"  and {len(bad) - _MOST_NAMED:,} more, which `aac data check` lists")
        if any(clip.reason.startswith("it is longer") for clip in bad):
            lines.append(
                "--max-seconds S leaves out only the clips that are longer than S seconds."
            )
        raise InputError(
            f"{len(bad)} of the clips of {data} cannot be used. Fix them, or leave them out "
            "with --skip-bad, which the report then records.\n" + "\n".join(lines)
        )
    check_overlap_leaves_clips(corpus)
    for split in [corpus.test] if only_tested else corpus.splits:
        if not split.clips:
            raise InputError(
                f"No clip of the {split.name} split of {data} can be used. "
                "`aac data check` lists the causes."
            )
    return corpus


def check_overlap_leaves_clips(corpus: Corpus) -> None:
    for split in corpus.splits:
        lost = [each for each in corpus.overlaps if each.split == split.name]
        if lost and not split.clips:
            later = "validation or test" if split is corpus.train else "test"
            by_id = {each.file for each in lost if each.by == "source"}
            ids = shared_sources(clip.sources for each in corpus.as_listed for clip in each.clips)
            clips = [clip for each in corpus.as_listed for clip in each.clips if clip.name in by_id]
            advice = renaming_advice({s for clip in clips for s in clip.sources}.intersection(ids))
            raise InputError(
                f"No {TITLES[split.name]} clip of {corpus.name} is left: each of the {len(lost)} "
                f"matches a {later} clip ({counted_evidence(each.by for each in lost)}). For "
                f"example, {lost[0].file!r} matches {lost[0].other_file!r}. Use different "
                f"recordings in each split.{advice}"
            )


def unusable(corpus: Corpus) -> list[LeftOut]:
    """The clips that need --skip-bad. Missing videos are normal in a copy of AudioCaps."""
    expected = ["overlap", "too long", *(["missing"] if corpus.layout in INCOMPLETE else [])]
    return [clip for clip in corpus.left_out if clip.kind not in expected]


def survey(
    data: Path,
    on_progress: OnProgress | None = None,
    options: ReadOptions | None = None,
    only_tested: bool = False,
) -> Corpus:
    """The usable clips, with all the others in `left_out`."""
    options = options or ReadOptions()
    cache = CorpusCache(data, [repr(options), only_tested])

    def read() -> Corpus:
        disk = ObservedFiles()
        corpus, undecodable = _read(data, options, disk, only_tested, on_progress)
        if not only_tested:
            corpus = separated(corpus, corpus.drawn, data)
            corpus = replace(corpus, notes=(*corpus.notes, *_shared_name_notes(corpus)))
        cache.save(corpus, disk, undecodable)
        return corpus

    return cache.load(lambda c: _inspect(c.path, c.segment) == [c.reason], read) or read()


def _read(
    data: Path,
    options: ReadOptions,
    disk: ObservedFiles,
    only_tested: bool,
    on_progress: OnProgress | None,
) -> tuple[Corpus, list[Undecodable]]:
    """The corpus as its tables list it, whatever its splits have in common."""
    manifest = detect(data, options, disk, only_tested)
    listing, tree = list_clips(manifest, options, disk, only_tested), manifest.tree
    if options.max_seconds:
        _leave_out_longer(listing, options.max_seconds, disk)
    every = [clip for split in SPLITS for clip in listing.clips[split]]
    paths, segments = [clip.path for clip in every], [clip.segment for clip in every]
    # An error is not cached, since its cause may be the disk or the permissions.
    topic = f"audio-{_CHECKS}-{fingerprinting.VERSION}"
    with threadpool_limits(1, "blas"):  # each file has a thread, and BLAS's own would only spin
        found = remembered(topic, paths, _inspect, on_progress, lambda f: len(f) > 1, segments)
    facts = iter(found)
    splits, left_out, fingerprints, undecodable = [], listing.left_out, {}, []
    for split in SPLITS:
        clips = []
        for clip, fact in zip(listing.clips[split], facts, strict=False):
            if len(fact) == 1:
                left_out.append(LeftOut(split, clip.name, "damaged", fact[0]))
                undecodable.append(Undecodable(clip.path, clip.segment, fact[0]))
            else:
                clips.append(replace(clip, sha256=fact[0], seconds=fact[1]))
                fingerprints[fact[0]] = b64decode(fact[2])
        splits.append(Split(split, tuple(clips)))
    left_out.sort(key=lambda clip: (SPLITS.index(clip.split), clip.file))

    tables = [table.path for table in manifest.tables]
    inside = [path.parent for path in [*tables, *paths[:1]] if path.is_relative_to(tree.root)]
    home = Path(os.path.commonpath(inside or [data]))
    synthetic = disk.is_file(home / SYNTHETIC_MARK)
    train, val, test = splits
    corpus = Corpus("synthetic" if synthetic else home.name, synthetic, train, val, test)
    if paths and data.is_dir() and tree.root != data and paths[0].is_relative_to(data.parent):
        beside = paths[0].relative_to(data.parent).parts[0]
        listing.notes.append(f"{data.name}/ holds no audio, so that in {beside} beside it is used.")
    notes = [*listing.notes, *_left_out_notes(left_out)]
    corpus = replace(
        corpus,
        layout=manifest.layout,
        columns=manifest.columns,
        notes=tuple(notes),
        left_out=tuple(left_out),
        official=listing.official,
        has_audiocaps_ids=listing.has_audiocaps_ids,
        drawn=tuple(listing.drawn),
        fingerprints=fingerprints,
    )
    return corpus, undecodable


def _leave_out_longer(listing: Listing, limit: float, disk: ObservedFiles) -> None:
    """By their headers, so that hours of audio are not decoded in vain."""
    headers = disk.headers([clip.path for clips in listing.clips.values() for clip in clips])
    for split, clips in listing.clips.items():
        listing.clips[split] = []
        for clip in clips:
            start, end = clip.segment or (0, math.inf)
            seconds = min(end, headers.get(clip.path, (0,))[0]) - start
            if round(seconds, 6) <= limit:
                listing.clips[split].append(clip)
            else:
                reason = f"it lasts {seconds:.1f} s, and --max-seconds is {limit:g}"
                listing.left_out.append(LeftOut(split, clip.name, "too long", reason))


def shared_between_splits(
    splits: Sequence[Split], by: Callable[[Clip], str]
) -> list[list[tuple[str, str]]]:
    """Each group of (split, name) with an equal `by(clip)` that spans more than one split."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for split in splits:
        for clip in split.clips:
            groups.setdefault(by(clip), []).append((split.name, clip.name))
    return [group for group in groups.values() if len(dict(group)) > 1]


def _inspect(path: Path, segment: Segment | None = None) -> list[Any]:
    """The digest, the seconds and the fingerprint, or only what is wrong."""
    try:
        audio = fingerprinting.read_for_fingerprint(path, segment)
        fingerprint = b64encode(fingerprinting.audio_fingerprint(audio)).decode()
        return [content_id(current_digest(path), segment), audio.seconds, fingerprint]
    except (AudioError, OSError) as error:
        return [str(error)]


def _left_out_notes(left_out: Sequence[LeftOut]) -> list[str]:
    counts = Counter((clip.kind, clip.split) for clip in left_out)
    by_kind = [
        f"{kind} ({', '.join(f'{counts[kind, s]} {s}' for s in SPLITS if counts[kind, s])})"
        for kind in dict.fromkeys(clip.kind for clip in left_out)
    ]
    return [f"Clips of the corpus are left out: {', '.join(by_kind)}."] if left_out else []


def _shared_name_notes(corpus: Corpus) -> list[str]:
    same = shared_between_splits(corpus.splits, lambda clip: clip.name)
    names = listed([repr(group[0][1]) for group in same], 4)
    note = f"A name is in more than one split, and is a clip of its own in each: {names}."
    return [note] if same else []
