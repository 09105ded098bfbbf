"""From a table's row to its sound file."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from aac.config.errors import InputError, listed
from aac.data.caption_files import Entry
from aac.data.clip_names import same_start, spellings, videos
from aac.data.corpus import SPLITS
from aac.data.splits import split_word
from aac.data.tree import Tree

_STEM = 3
_USUALLY = {"dev": "train", "eval": "test"} | {split: split for split in SPLITS}


class SoundFinder:
    def __init__(self, tree: Tree, split_of_word: dict[str, str], shared: Collection[str]) -> None:
        """`shared` has the `loosest` spelling of each name that is in several splits."""
        self._tree, self._shared = tree, shared
        present = set(map(self._folders_word, {path.parent for path in tree.sounds}))
        self._split_of_word = {w: split for w, split in split_of_word.items() if w in present}
        # Folders may use other words than tables. DCASE's test/ beside evaluation/ is no split's.
        free = set(SPLITS) - set(self._split_of_word.values())
        self._split_of_word = {w: s for w, s in _USUALLY.items() if s in free} | self._split_of_word
        self._split_of = cache(self._folders_split)
        #: For each of `spellings`, and then without case: the files that are spelled so.
        self._by_spelling: list[dict[str, list[Path]]] = [{} for _ in range(_STEM + 2)]
        for path in tree.sounds:
            for index, spelling in zip(self._by_spelling, _keys(path.name), strict=True):
                index.setdefault(spelling, []).append(path)

    def __call__(self, rows: Sequence[Entry], split: str, table: Path) -> Path | None:
        """The file of the clip that `rows` describe; given a choice, in `split`'s folder."""
        for paths in self._videos(rows) if rows[0].video else self._files(rows[0], split, table):
            if len(paths) > 1:
                own = [path for path in paths if self._split_of(path.parent) == split]
                paths = own or [path for path in paths if path.parent == table.parent] or paths
            if len(paths) > 1 and len(set(map(os.path.realpath, paths))) > 1:
                names = [str(path.relative_to(self._tree.root)) for path in paths]
                raise InputError(
                    f"{table}, {rows[0].place}: {rows[0].id!r} could be any of {listed(names)}. "
                    "Give its path in the table, or keep one copy of the sound under "
                    f"{self._tree.root}; a new folder of links will do."
                )
            if paths:
                return paths[0]
        return None

    def _files(self, row: Entry, split: str, table: Path) -> Iterator[list[Path]]:
        written = row.id.replace("\\", "/")
        if "/" in written or not self._by_spelling[0].get(written):
            for path in (table.parent / written, table.parent / written.strip()):
                yield [path] * os.path.isfile(path)  # noqa: PTH113 - Path's raises on odd names
        folders = [part for part in written.strip().split("/")[:-1] if part not in ("", ".", "..")]
        for index, spelling in zip(
            self._by_spelling, _keys(written.rpartition("/")[2]), strict=True
        ):
            paths = index.get(spelling, [])
            if folders:
                # A path from another machine counts by its last folder: b/1.wav is never a/1.wav.
                near = [path for path in paths if path.parent.name == folders[-1]]
                yield near or [path for path in paths if path.parent == table.parent]
            elif loosest(written) in self._shared:
                yield [path for path in paths if self._split_of(path.parent) in (split, None)]
            else:
                yield paths

    def _videos(self, rows: Sequence[Entry]) -> Iterator[list[Path]]:
        found = self._by_video.get(rows[0].id, [])
        yield [path for start, path in found if start and same_start(rows[0].start, start)]
        yield [path for start, path in found if not start]
        # Downloading by `audiocap_id` gives a copy of a clip for each of its captions.
        for number in sorted(row.row_id for row in rows if row.row_id):
            yield self._by_spelling[_STEM].get(number, [])

    @cached_property
    def _by_video(self) -> dict[str, list[tuple[str | None, Path]]]:
        index: dict[str, list[tuple[str | None, Path]]] = {}
        for path in self._tree.sounds:
            for video, start in videos(path.name):
                index.setdefault(video, []).append((start, path))
        return index

    def _folders_split(self, folder: Path) -> str | None:
        word = self._folders_word(folder)
        return word and self._split_of_word.get(word, "another")

    def _folders_word(self, folder: Path) -> str | None:
        inside = folder.is_relative_to(self._tree.root)
        parts = folder.relative_to(self._tree.root).parts if inside else ()
        return next(filter(None, map(split_word, reversed(parts))), None)


def looked_for(row: Entry) -> str:
    if not row.video:
        return repr(row.id)
    start = f"{row.id}_{row.start}, {row.id}_{row.start}_END, " * bool(row.start)
    return f"{row.id}, Y{row.id}, {start}{row.row_id or 'its audiocap_id'}"


def loosest(name: str) -> str:
    return _keys(name)[-1]


def _keys(name: str) -> list[str]:
    known = spellings(name)
    return [*known, known[_STEM].casefold()]
