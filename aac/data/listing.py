"""From a layout's tables to each split's clips, before any sound is read."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from aac.config.errors import InputError, listed
from aac.data.caption_files import Entry, by_clip, captions_of
from aac.data.clip_names import spellings
from aac.data.corpus import SPLITS, Clip, LeftOut
from aac.data.layouts import Layout
from aac.data.sound_finder import SoundFinder, looked_for, loosest
from aac.data.splits import assign, draw, split_word
from aac.data.vocabulary import words


@dataclass
class Listing:
    layout: str
    clips: dict[str, list[Clip]] = field(default_factory=lambda: {s: [] for s in SPLITS})
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Named:
    """A clip as a table has it."""

    name: str
    table: Path
    rows: list[Entry]
    split: str
    path: Path | None = None


def list_clips(layout: Layout) -> Listing:
    grouped = _by_split_word(layout)
    where = next(iter(layout.tables.values()))
    where = where if len(layout.tables) == 1 else where.parent
    meant = assign(grouped.keys(), where) if "" not in grouped else {"": "train"}
    names = Counter(n for _, rows in grouped.values() for n in {loosest(row.id) for row in rows})
    find = SoundFinder(layout.tree, meant, {name for name in names if names[name] > 1})
    named = []
    for word, (table, entries) in grouped.items():
        clips = [_Named(name, table, rows, meant[word]) for name, rows in by_clip(entries).items()]
        for clip in clips:
            clip.path = find(clip.rows, clip.split if word else "", table)
        named += _distinct(clips)

    video = named[0].rows[0].video
    listing = Listing("clotho" if layout.clotho else "audiocaps" if video else "own")
    if lacking := [split for split in SPLITS if split not in meant.values()]:
        _check_none_is_lost(layout, lacking)
        training = [clip for clip in named if clip.split == "train"]
        drawn, note = draw((clip.name for clip in training), lacking, where)
        for clip in training:
            clip.split = drawn.get(clip.name, "train")
        listing.notes.append(note)
    _check_most_are_there(layout, named)
    for clip in sorted(named, key=lambda clip: clip.name):
        place = f"{clip.table.name}, {clip.rows[0].place}"
        captions = tuple(filter(words, captions_of(clip.rows)))
        if clip.path is None:
            listing.left_out.append(
                LeftOut(clip.split, clip.name, "missing", f"no such file ({place})")
            )
        elif not captions:
            reason = f"it has no caption ({place})"
            listing.left_out.append(LeftOut(clip.split, clip.name, "no caption", reason))
        else:
            listing.clips[clip.split].append(Clip(clip.name, clip.path, captions))
    return listing


def _by_split_word(layout: Layout) -> dict[str, tuple[Path, list[Entry]]]:
    if "" not in layout.tables:
        return {word: (path, layout.entries(path)) for word, path in layout.tables.items()}
    table = layout.tables[""]
    grouped: dict[str, tuple[Path, list[Entry]]] = {}
    entries = layout.entries(table)
    has_column = any(entry.split for entry in entries)
    for entry in entries:
        word = split_word(entry.split or "") if has_column else ""
        if word is None:
            raise InputError(
                f"{table}, {entry.place}: {entry.split or ''!r} is not a split. Write train, val "
                "or test; or remove the column, and the splits are drawn."
            )
        grouped.setdefault(word, (table, []))[1].append(entry)
    if not has_column and split_word(table.stem) not in (None, "train", "dev"):
        raise InputError(
            f"{table} is named as a held-out split, and no training table is with it. Name the "
            "folder that holds every split's table, or rename this one to have splits drawn."
        )
    return grouped


def _distinct(clips: Sequence[_Named]) -> list[_Named]:
    """One clip for each file, under a name that re-saving the table does not change."""
    by_file: dict[Path | str, _Named] = {}
    for clip in clips:
        if not clip.rows[0].video and clip.name == clip.rows[0].id:
            clip.name = _file_name(clip)
        first = by_file.setdefault(clip.path or clip.name, clip)
        if first.name != clip.name:
            raise InputError(
                f"{clip.table}: {first.name!r} ({first.rows[0].place}) and {clip.name!r} "
                f"({clip.rows[0].place}) can only be the same file, {clip.path}. Give each clip a "
                "file of its own, named as in the table."
            )
        if first is not clip:
            first.rows += clip.rows
        if len(first.rows) > 1 and not all(row.partial for row in first.rows):
            raise InputError(
                f"{clip.table}, {first.rows[1].place}: {first.name!r} is also on "
                f"{first.rows[0].place}. Give each clip one row."
            )
    return list(by_file.values())


def _file_name(clip: _Named) -> str:
    """As written, but with the spaces of the name on disk: some of Clotho's begin with one."""
    folder, _, file = clip.name.replace("\\", "/").rpartition("/")
    if clip.path and spellings(clip.path.name)[1] == spellings(file)[1]:
        file = spellings(clip.path.name)[0]
    folder = folder.strip()
    # Where the corpus lies is no part of its identity.
    absolute = re.match(r"/|[A-Za-z]:|~", folder)
    if absolute and clip.path and clip.path.is_relative_to(clip.table.parent):
        folder = clip.path.parent.relative_to(clip.table.parent).as_posix()
    return PurePosixPath(folder, file).as_posix()


def _check_none_is_lost(layout: Layout, lacking: list[str]) -> None:
    """A corpus that has lost one of its tables must not have that split drawn in its place."""
    if "" in layout.tables and not split_word(layout.tables[""].stem):
        return
    folders = {split_word(folder.name) for folder in {path.parent for path in layout.tree.sounds}}
    folders -= layout.tables.keys()
    has_sound = {"val": "val" in folders, "test": layout.clotho or bool(folders & {"test", "eval"})}
    if lost := [split for split in lacking if has_sound[split]]:
        found = listed([path.name for path in layout.tables.values()])
        raise InputError(
            f"{layout.tree.root} has {found}, and no table for its {lost[0]} split. Put that "
            "beside them, and name their folder."
        )


def _check_most_are_there(layout: Layout, named: Sequence[_Named]) -> None:
    groups = {"corpus": list(named)} | {
        f"{split} split": [clip for clip in named if clip.split == split] for split in SPLITS
    }
    for title, clips in groups.items():
        missing = [clip for clip in clips if clip.path is None]
        # A handful of files says little about the folder, and each is refused by name later.
        handful = 0 if clips[0].rows[0].video else min(10, len(clips) - 1)
        if len(missing) > max(len(clips) / 2, handful):
            sounds, archives = layout.tree.sounds, layout.tree.archives
            has = (
                f"It has {listed([path.name for path in sounds[:3]])}"
                if sounds
                else "It has no sound"
            )
            remedy = (
                f"Unpack {listed([p.name for p in archives], 3)}"
                if archives
                else "Put the files there"
            )
            raise InputError(
                f"{layout.tree.root} lacks {len(missing)} of the {len(clips)} clips of the "
                f"{title}. With any sound's extension, it was searched for "
                f"{'; for '.join(looked_for(clip.rows[0]) for clip in missing[:3])}. {has}. "
                f"{remedy}, or name the folder that holds both them and the tables."
            )
