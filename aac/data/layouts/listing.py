"""From a layout's tables to each split's clips, before any audio is read."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from aac.common.errors import InputError, count, listed
from aac.data.corpus import SPLITS, Clip, LeftOut
from aac.data.io.audio import Segment
from aac.data.io.clip_names import spellings
from aac.data.io.columns import ReadOptions
from aac.data.io.entries import CaptionEntry, by_clip, captions_of
from aac.data.io.observed import ObservedFiles
from aac.data.io.split_columns import ADVICE
from aac.data.io.splits import assign, draw, split_word
from aac.data.io.table import shortened
from aac.data.io.tree import Tree
from aac.data.layouts.audio_finder import AudioFinder, folder_word, is_absolute, looked_for
from aac.data.layouts.detection import check_no_table_is_missing
from aac.data.layouts.manifest import ClipManifest, CorpusTable
from aac.data.layouts.official import official_corpus
from aac.data.layouts.own import held_out_word
from aac.data.layouts.segments import TimedClip, is_much_longer, placed, times_of, unit_of_times
from aac.data.vocabulary import words


@dataclass
class Listing:
    clips: dict[str, list[Clip]] = field(default_factory=lambda: {s: [] for s in SPLITS})
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The splits that the corpus does not name.
    drawn: list[str] = field(default_factory=list)
    #: As in `Corpus`.
    official: str = ""
    has_audiocaps_ids: bool = False


@dataclass(slots=True)
class _ListedClip:
    """A clip as a table has it."""

    name: str
    table: CorpusTable
    rows: list[CaptionEntry]
    split: str
    path: Path | None
    match_level: int
    #: Its part of the file, or why it has none. None for the whole file.
    segment: Segment | str | None = None


def list_clips(
    manifest: ClipManifest, options: ReadOptions, disk: ObservedFiles, only_tested: bool = False
) -> Listing:
    """With `only_tested`, only the clips of a test split that the corpus names are listed.

    The other rows still have their say in how files are named and cut, so these clips are the same.
    """
    tables, wanted = manifest.tables, ["test"] if only_tested else SPLITS
    where = tables[0].path.parent if tables[1:] else tables[0].path
    listing = Listing(notes=[*manifest.notes, *(n for each in tables for n in each.content.notes)])
    named, is_split = _located(manifest, where, disk, only_tested)
    if not is_split and _split_by_folder(named, manifest.tree.root, where, only_tested):
        listing.notes.append("The table has no split column, so the folders give the splits.")
    present = {clip.split for clip in named}
    if missing_splits := [split for split in wanted if split not in present]:
        check_no_table_is_missing(manifest, missing_splits, options)
        listing.drawn = missing_splits
        if only_tested:
            return listing
        training = [clip for clip in named if clip.split == "train"]
        drawn, note = draw((clip.name for clip in training), missing_splits, where)
        for clip in training:
            clip.split = drawn.get(clip.name, "train")
        listing.notes.append(note)
        if unused := tables[0].content.unused_split:
            listing.notes.append(f"The column {unused} was not used for that. {ADVICE}")
        listing.notes += _unused_lists(manifest)
    kept = [clip for clip in named if clip.split in wanted]
    _check_most_are_there(manifest.tree, kept, wanted)
    listing.notes += _cut(named, manifest, options, disk, where, wanted)
    if not missing_splits:
        listing.official = official_corpus(
            {split: [clip.rows for clip in named if clip.split == split] for split in SPLITS}
        )
    listing.has_audiocaps_ids = any(clip.rows[0].audiocaps for clip in named)
    for clip in sorted(kept, key=lambda clip: clip.name):
        captions = tuple(filter(words, captions_of(clip.rows)))
        if clip.path and captions and not isinstance(clip.segment, str):
            sources = tuple(sorted({source for row in clip.rows for source in row.sources}))
            made = Clip(clip.name, clip.path, captions, sources=sources, segment=clip.segment)
            listing.clips[clip.split].append(made)
            continue
        kind, reason = _fault(clip, captions)
        reason += f" ({clip.table.path.name}, {clip.rows[0].place})"
        listing.left_out.append(LeftOut(clip.split, clip.name, kind, reason))
    return listing


def _unused_lists(manifest: ClipManifest) -> list[str]:
    """A note on a file such as `splits.csv` or `test.txt`, beside splits that were drawn."""
    used = {table.path.stem for table in manifest.tables}
    names = [
        path.name
        for path in manifest.tree.tables
        if path.parent == manifest.tables[0].path.parent and path.stem not in used
        if "split" in path.stem.lower() or (split_word(path.stem) and not manifest.tables[0].word)
    ]
    advice = "Splits are read only from the table of captions, so add a split column there."
    return [f"{listed(names, 4)} was not used for that. {advice}"] if names else []


def _fault(clip: _ListedClip, captions: Sequence[str]) -> tuple[Any, str]:
    if clip.path is None:
        return "missing", "no such file"
    return ("damaged", str(clip.segment)) if captions else ("no caption", "it has no caption")


def _located(
    manifest: ClipManifest, where: Path, disk: ObservedFiles, only_tested: bool
) -> tuple[list[_ListedClip], bool]:
    """Each clip with its file, and whether the tables name any split."""
    grouped = [group for table in manifest.tables for group in _by_split_word(table)]
    rows: dict[str, list[CaptionEntry]] = {}
    for word, _, entries in grouped:
        rows.setdefault(word, []).extend(entries)
    meant = {"": "train"} if "" in rows else assign(rows.keys(), where, only_tested)
    find = AudioFinder(manifest.tree, rows, meant, disk.is_file) if manifest.files is None else None
    absolute = [_posix_relative(r.id) for each in rows.values() for r in each if is_absolute(r.id)]
    shared = posixpath.commonpath([f"/{posixpath.dirname(name)}" for name in absolute or ["/"]])
    clips: dict[str, list[_ListedClip]] = {word: [] for word in rows}
    for word, table, entries in grouped:
        for name, own in by_clip(entries).items():
            known = (manifest.files or {}).get(own[0].id), 0
            path, level = find(own, word and meant[word], table.path) if find else known
            clips[word].append(_ListedClip(name, table, own, meant[word], path, level))
    named = [clip for own in clips.values() for clip in _distinct(own, shared, manifest)]
    return named, "" not in rows


def _by_split_word(table: CorpusTable) -> list[tuple[str, CorpusTable, list[CaptionEntry]]]:
    """A row's own split wins over its table's name."""
    entries, grouped = table.content.entries, dict[str, list[CaptionEntry]]()
    # Beside a name that says the split, such a column may be about something else.
    has_column = any(split_word(e.split or "") if table.word else e.split for e in entries)
    for entry in entries:
        if (word := split_word(entry.split or "") if has_column else table.word) is None:
            raise InputError(
                f"{table.path}, {entry.place}: {shortened(entry.split or '')!r} is not a split "
                f"name such as train, val or test. {ADVICE}"
            )
        grouped.setdefault(word, []).append(entry)
    if "" in grouped and held_out_word(table.path):
        raise InputError(
            f"{table.path} is named as a held-out split, but there is no training table with it. "
            "Name the folder that holds every split's table, or rename this file to have it split "
            "at random."
        )
    return [(word, table, own) for word, own in grouped.items()]


def _split_by_folder(
    named: Sequence[_ListedClip], root: Path, where: Path, only_tested: bool
) -> bool:
    """If the audio is in folders named for splits, those are the splits."""
    word_of = cache(partial(folder_word, root))
    found = [word_of(clip.path.parent) if clip.path else None for clip in named]
    used = {word for word, clip in zip(found, named, strict=True) if clip.path}
    if None in used or len(used) < (1 if only_tested else 2):
        return False
    found = [w or split_word(posixpath.dirname(c.name)) for w, c in zip(found, named, strict=True)]
    # Whether `eval` is the test split depends on the other words, also where their audio is absent.
    meant = assign(set(filter(None, found if only_tested else used)), where.parent, only_tested)
    for word, clip in zip(found, named, strict=True):
        clip.split = meant.get(word or "", "train")
    return True


def _cut(
    named: Sequence[_ListedClip],
    manifest: ClipManifest,
    options: ReadOptions,
    disk: ObservedFiles,
    where: Path,
    wanted: Sequence[str],
) -> list[str]:
    """Give each clip that is a part of its file that part. Returns notes on the `wanted` splits."""
    found = ((clip, times_of(clip.rows[0], clip.table, manifest.clip_seconds)) for clip in named)
    timed = [(clip, clip.path, times) for clip, times in found if clip.path and times]
    headers = disk.headers([path for _, path, _ in timed])
    pairs = [
        (clip, TimedClip(path, seconds, row.rate or rate, *times, row.video))
        for clip, path, times in timed
        if path in headers
        for row, (seconds, rate) in [(clip.rows[0], headers[path])]
    ]
    parts = [part for _, part in pairs]
    unit = options.time_unit or unit_of_times(parts, where)
    for (clip, _), segment in zip(pairs, placed(parts, unit), strict=True):
        clip.segment = segment
    notes, pairs = [], [(clip, part) for clip, part in pairs if clip.split in wanted]
    if cut := [clip.path for clip, _ in pairs if isinstance(clip.segment, Segment)]:
        units = f", read in {unit}" if any(part.start.unit is None for part in parts) else ""
        recordings = count(len(set(cut)), "recording")
        notes.append(f"{len(cut):,} clips are cut from {recordings} by their times{units}.")
    if longer := sum(clip.segment is None and is_much_longer(part, unit) for clip, part in pairs):
        notes.append(
            "Files that are somewhat longer than their clips' times say were taken as already "
            f"cut, and are used whole: {longer:,} of them."
        )
    return notes


def _distinct(
    clips: Sequence[_ListedClip], shared: str, manifest: ClipManifest
) -> list[_ListedClip]:
    """One clip for each file or segment, under a name that does not depend on the table's form."""
    closest: dict[Path | None, int] = {}
    for clip in clips:
        closest[clip.path] = min(clip.match_level, closest.get(clip.path, clip.match_level))
    by_file: dict[object, _ListedClip] = {}
    for clip in clips:
        # Clotho has both "Fountain .wav" and "fountain.wav": one never stands in for the other.
        row = clip.rows[0]
        if clip.path and clip.match_level > closest[clip.path]:
            respaced = spellings(clip.path.name)[1] == spellings(row.id)[2]
            clip.path = clip.path if respaced and row.partial else None
        if not row.video and manifest.files is None:
            clip.name = _file_name(row.id, clip.path, shared) + clip.name.removeprefix(row.id)
        part = (row.start, row.end) if clip.table.content.times.end or manifest.clip_seconds else ()
        first = by_file.setdefault((clip.path or clip.name, part), clip)
        if first.name != clip.name:
            raise InputError(
                f"{clip.table.path}: {first.name!r} ({first.rows[0].place}) and {clip.name!r} "
                f"({clip.rows[0].place}) both refer to the same file, {clip.path}. Give each clip "
                "a file of its own, or name the column of each clip's end with --end-column."
            )
        if first is not clip:
            first.rows += clip.rows
        if len(first.rows) > 1 and not all(each.partial for each in first.rows):
            raise InputError(
                f"{clip.table.path}, {first.rows[1].place}: {first.name!r} is also on "
                f"{first.rows[0].place}. Give each clip one row."
            )
    return list(by_file.values())


def _file_name(written: str, path: Path | None, shared: str) -> str:
    """As written, but with the spaces of the name on disk: some of Clotho's begin with one."""
    folder, _, file = written.replace("\\", "/").rpartition("/")
    if path and path.name != file and spellings(path.name)[1] == spellings(file)[1]:
        file = spellings(path.name)[0]
    # Where the corpus lies is no part of its identity.
    if is_absolute(written):
        folder = posixpath.relpath(f"/{_posix_relative(folder)}", shared)
    return PurePosixPath(folder.strip(), file).as_posix()


def _posix_relative(path: str) -> str:
    return path.strip().replace("\\", "/").lstrip("/")


def _check_most_are_there(tree: Tree, named: Sequence[_ListedClip], splits: Sequence[str]) -> None:
    groups = {"corpus": list(named)} if splits[1:] else {}
    groups |= {f"{split} split": [c for c in named if c.split == split] for split in splits}
    for title, clips in groups.items():
        missing = [clip for clip in clips if clip.path is None]
        # A handful of files says little about the folder, and each is refused by name later.
        handful = 0 if clips[0].rows[0].video else min(10, len(clips) - 1)
        if len(missing) > max(len(clips) / 2, handful):
            examples = listed([path.name for path in tree.audio_files[:3]]) or "no audio"
            archives = listed([path.name for path in tree.archives], 3)
            remedy = f"Unpack {archives}" if archives else "Put the files there"
            raise InputError(
                f"{tree.root} lacks {len(missing)} of the {len(clips)} clips of the {title}. These "
                "names were not found with any audio extension: "
                f"{'; '.join(looked_for(clip.rows[0]) for clip in missing[:3])}. The folder has "
                f"{examples}. {remedy}, or name the folder that holds both the audio and the "
                "tables."
            )
