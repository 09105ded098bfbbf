"""Read a corpus in any layout, and check every sound before anything is trained on it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aac.config.errors import InputError, listed
from aac.data.clotho import SYNTHETIC_MARK
from aac.data.corpus import SPLITS, Clip, Corpus, LeftOut, Split
from aac.data.layouts import detect
from aac.data.listing import list_clips
from aac.store.digest_cache import OnProgress, remembered
from aac.store.files import file_digest

#: Part of the cache's name. Raise it when `_inspect` would judge a file differently.
_CHECKS = 1


def read_corpus(
    data: Path, skip_bad: bool = False, on_progress: OnProgress | None = None
) -> Corpus:
    """A corpus that a sweep can run on, or an error that names all that is wrong with it."""
    corpus = survey(data, on_progress)
    if (bad := unusable(corpus)) and not skip_bad:
        lines = [f"  {clip.split}: {clip.file!r}: {clip.reason}" for clip in bad]
        raise InputError(
            f"{len(bad)} of the clips of {data} cannot be used. Mend them, or leave them out "
            "with --skip-bad, which the report then records.\n" + "\n".join(lines)
        )
    for split in corpus.splits:
        if not split.clips:
            raise InputError(
                f"No clip of the {split.name} split of {data} can be used. "
                "`aac data check` lists the causes."
            )
    return corpus


def unusable(corpus: Corpus) -> list[LeftOut]:
    """What only the user may leave out. Every copy of AudioCaps lacks some videos."""
    expected = "missing" if corpus.layout == "audiocaps" else None
    return [clip for clip in corpus.left_out if clip.kind != expected]


def survey(data: Path, on_progress: OnProgress | None = None) -> Corpus:
    """The usable clips, with all the others in `left_out`."""
    layout = detect(data)
    listing = list_clips(layout)
    paths = [clip.path for split in SPLITS for clip in listing.clips[split]]
    # A fault is looked at again each time: it may lie in the disk or the permissions.
    facts = iter(
        remembered(f"sounds-{_CHECKS}", paths, _inspect, on_progress, lambda fact: len(fact) > 1)
    )
    splits, left_out = [], listing.left_out
    for split in SPLITS:
        clips = []
        for clip, fact in zip(listing.clips[split], facts, strict=False):
            if len(fact) == 1:
                left_out.append(LeftOut(split, clip.name, "damaged", fact[0]))
            else:
                clips.append(replace(clip, sha256=fact[0], seconds=fact[1]))
        splits.append(Split(split, tuple(clips)))
    left_out.sort(key=lambda clip: (SPLITS.index(clip.split), clip.file))

    tables = list(layout.tables.values())
    inside = [
        path.parent for path in [*tables, *paths[:1]] if path.is_relative_to(layout.tree.root)
    ]
    home = Path(os.path.commonpath(inside or [data]))
    synthetic = (home / SYNTHETIC_MARK).is_file()
    train, val, test = splits
    corpus = Corpus("synthetic" if synthetic else home.name, synthetic, train, val, test)
    if (
        paths
        and data.is_dir()
        and layout.tree.root != data
        and paths[0].is_relative_to(data.parent)
    ):
        beside = paths[0].relative_to(data.parent).parts[0]
        listing.notes.append(f"{data.name}/ holds no sound, so that in {beside} beside it is used.")
    notes = [*listing.notes, *_left_out_notes(left_out), *_shared_notes(corpus)]
    return replace(corpus, layout=listing.layout, notes=tuple(notes), left_out=tuple(left_out))


def shared_between_splits(corpus: Corpus, by: Callable[[Clip], str]) -> list[list[tuple[str, str]]]:
    """Each group of (split, name) that is alike `by` something and is in more than one split."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for split in corpus.splits:
        for clip in split.clips:
            groups.setdefault(by(clip), []).append((split.name, clip.name))
    return [group for group in groups.values() if len(dict(group)) > 1]


def _inspect(path: Path) -> list[Any]:
    """The digest and the seconds, or only what is wrong."""
    from aac.data.audio import AudioError, checked_seconds

    try:
        seconds = checked_seconds(path)
        return [file_digest(path), seconds]
    except (AudioError, OSError) as error:
        return [str(error)]


def _left_out_notes(left_out: Sequence[LeftOut]) -> list[str]:
    counts = Counter((clip.kind, clip.split) for clip in left_out)
    by_kind = [
        f"{kind} ({', '.join(f'{counts[kind, s]} {s}' for s in SPLITS if counts[kind, s])})"
        for kind in dict.fromkeys(clip.kind for clip in left_out)
    ]
    return [f"Clips of the corpus are left out: {', '.join(by_kind)}."] if left_out else []


def _shared_notes(corpus: Corpus) -> list[str]:
    notes = []
    if same := shared_between_splits(corpus, lambda clip: clip.sha256):
        names = listed([" = ".join(f"{s}/{name}" for s, name in group[:3]) for group in same], 2)
        notes.append(
            f"The same sound is in more than one split, which can flatter scores: {names}."
        )
    if same := shared_between_splits(corpus, lambda clip: clip.name):
        names = listed([repr(group[0][1]) for group in same], 4)
        notes.append(
            f"A name is in more than one split, and is a clip of its own in each: {names}."
        )
    return notes
