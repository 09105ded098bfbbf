"""Find the audio file of a table's row."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from aac.common.errors import InputError, listed
from aac.data.corpus import SPLITS
from aac.data.io.clip_names import same_start, spellings, videos
from aac.data.io.entries import CaptionEntry
from aac.data.io.splits import split_word
from aac.data.io.tree import VIDEO_SUFFIXES, Tree

_STEM = 3
_DEFAULT_SPLITS = {"dev": "train", "eval": "test"} | {split: split for split in SPLITS}


class AudioFinder:
    def __init__(
        self,
        tree: Tree,
        rows: Mapping[str, Sequence[CaptionEntry]],
        split_of_word: Mapping[str, str],
        is_file: Callable[[Path], bool],
    ) -> None:
        """`rows` has the whole corpus, by the word for each split."""
        self._tree, self._is_file = tree, is_file
        self._word_of = cache(partial(folder_word, tree.root))
        present = set(map(self._word_of, {path.parent for path in tree.audio_files}))
        own = {word: split for word, split in split_of_word.items() if word in present}
        # Folders may use other words than tables. DCASE's test/ beside evaluation/ is no split's.
        self._split_of_word = {
            w: s for w, s in _DEFAULT_SPLITS.items() if s not in own.values()
        } | own
        names = Counter(n for each in rows.values() for n in {_keys(row.id)[-1] for row in each})
        self._in_two_splits = {name for name, count in names.items() if count > 1}

        #: For each of `_keys`: the files that are spelled so.
        self._by_key: list[dict[str, list[Path]]] = [{} for _ in range(_STEM + 2)]
        self._by_video: dict[str, list[tuple[str | None, Path]]] = {}
        every = [row for each in rows.values() for row in each]
        for path in tree.audio_files:
            for index, key in zip(self._by_key, _keys(path.name), strict=True):
                index.setdefault(key, []).append(path)
            for video, start in videos(path.name) if every[0].video else ():
                self._by_video.setdefault(video, []).append((start, path))

        # Decide the naming scheme for the whole corpus, so a stray file cannot replace a missing
        # one.
        by_number = sum(row.row_id in self._by_key[_STEM] for row in every)
        self._numbered = by_number > sum(row.id in self._by_video for row in every)
        absolute = [row.id for row in every if is_absolute(row.id)]
        self._copied = 2 * sum(any(self._by_path(name)) for name in absolute) > len(absolute)

    def __call__(
        self, rows: Sequence[CaptionEntry], split: str, table: Path
    ) -> tuple[Path | None, int]:
        """The file of the clip that `rows` describe, and how loosely its name fits."""
        choices = self._videos(rows) if rows[0].video else self._files(rows[0].id, split, table)
        for match_level, paths in enumerate(choices):
            if len(paths) > 1:
                own = [path for path in paths if self._split_of(path) == split]
                paths = own or [path for path in paths if path.parent == table.parent] or paths
                # A download is often kept beside the audio that was extracted from it.
                paths = [p for p in paths if p.suffix.lower() not in VIDEO_SUFFIXES] or paths
            if len(paths) > 1 and len(set(map(os.path.realpath, paths))) > 1:
                names = [str(path.relative_to(self._tree.root)) for path in paths]
                raise InputError(
                    f"{table}, {rows[0].place}: {rows[0].id!r} could be any of {listed(names)}. "
                    "Give its whole path in the table, or keep one copy of the audio under "
                    f"{self._tree.root}. You can also use a new folder of symbolic links to the "
                    "right files."
                )
            if paths:
                return paths[0], match_level
        return None, 0

    def _files(self, written: str, split: str, table: Path) -> Iterator[list[Path]]:
        written = written.replace("\\", "/")
        # The table of a copied corpus may still give the paths of the original.
        direct = "/" in written and not (self._copied and is_absolute(written))
        direct |= written not in self._by_key[0] and "/" not in written
        yield [path] if direct and self._is_file(path := table.parent / written) else []
        if "/" in written:
            yield from self._by_path(written)
            return
        keys = _keys(written)
        for index, key in zip(self._by_key, keys, strict=True):
            paths = index.get(key, [])
            if keys[-1] in self._in_two_splits:
                paths = [path for path in paths if self._split_of(path) in (split, None)]
            yield paths

    def _by_path(self, written: str) -> Iterator[list[Path]]:
        """Files whose folders under the root end as the written ones do, or the other way round."""
        *folders, name = (p for p in re.split(r"[/\\]", written.strip()) if p not in (".", ".."))
        for index, key in zip(self._by_key, _keys(name), strict=True):
            fitting: dict[int, list[Path]] = {}
            for path in index.get(key, ()):
                own = path.parts[len(self._tree.root.parts) : -1]
                if all(a == b for a, b in zip(own[::-1], folders[::-1], strict=False)):
                    fitting.setdefault(min(len(own), len(folders)), []).append(path)
            yield fitting[max(fitting)] if fitting else []

    def _videos(self, rows: Sequence[CaptionEntry]) -> Iterator[list[Path]]:
        found = self._by_video.get(rows[0].id, [])
        yield [path for start, path in found if start and same_start(rows[0].start, start)]
        yield [path for start, path in found if not start]
        # Downloading by `audiocap_id` gives a copy of a clip for each of its captions.
        for number in sorted(row.row_id for row in rows if row.row_id and self._numbered):
            yield self._by_key[_STEM].get(number, [])

    def _split_of(self, path: Path) -> str | None:
        word = self._word_of(path.parent)
        return word and self._split_of_word.get(word, "another")


def folder_word(root: Path, folder: Path) -> str | None:
    """The innermost word for a split in the folders under `root`."""
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
    return next(filter(None, map(split_word, reversed(parts))), None)


def is_absolute(written: str) -> bool:
    return bool(re.match(r"\s*([/\\]|[A-Za-z]:[/\\]|~/)", written))


def looked_for(row: CaptionEntry) -> str:
    if not row.video:
        return repr(row.id)
    start = f"{row.id}_{row.start}, {row.id}_{row.start}_END, " if row.start else ""
    return f"{row.id}, Y{row.id}, {start}{row.row_id or 'its audiocap_id'}"


def _keys(name: str) -> list[str]:
    """Each of `spellings`, and then the last without case."""
    known = spellings(name)
    return [*known, known[_STEM].casefold()]
