"""Record the files seen while reading a corpus, so that a later command can detect changes."""

import hashlib
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from aac.common.digest_cache import Stamp, file_stamp
from aac.common.errors import InputError
from aac.data.io.headers import header_of, read_headers
from aac.data.io.tree import DEPTH, Tree, scan, walk

#: In nanoseconds. File times are this coarse: on most disks, and on those that keep whole seconds.
_TICK, _COARSE_TICK = 2 * 10**7, 2 * 10**9


class ObservedFiles:
    """Each file's stamp is taken before it is read, so an edit during the read shows later."""

    def __init__(self) -> None:
        self._folders: list[tuple[str, int, str]] = []
        self._in_folders: set[Path] = set()
        self._others: dict[str, Stamp] = {}
        self._without_header: list[str] = []
        #: False if a file was so new that a further edit could have left its stamp as it was.
        self.is_reliable = True

    def scan(self, root: Path, depth: int = DEPTH) -> Tree:
        state, changed = _folder_state(root, depth)
        self._folders.append((str(root), depth, state))
        self._note_changes(changed)
        tree = scan(root, depth)
        self._in_folders.update(tree.audio_files)
        return tree

    def is_file(self, path: Path) -> bool:
        stamp = file_stamp(path)
        if path not in self._in_folders:
            self._others.setdefault(str(path), stamp)
            self._note_changes(stamp[2:3])
        return bool(stamp)

    def headers(self, paths: Sequence[Path]) -> dict[Path, tuple[float, int]]:
        found = read_headers(paths)
        self._without_header += {str(path) for path in paths if path not in found}
        return found

    def record(self) -> list[Any]:
        """As JSON, for `is_unchanged`."""
        return [self._folders, self._others, self._without_header]

    def _note_changes(self, times: Collection[int]) -> None:
        now = time.time_ns()
        if any(abs(now - each) < (_TICK if each % 10**9 else _COARSE_TICK) for each in times):
            self.is_reliable = False


def is_unchanged(record: Sequence[Any]) -> bool:
    folders, others, without_header = record
    return (
        all(_folder_state(Path(root), depth)[0] == state for root, depth, state in folders)
        and all(file_stamp(path) == tuple(stamp) for path, stamp in others.items())
        # The cause may have been the disk, and not the file.
        and not any(header_of(Path(path)) for path in without_header)
    )


def _folder_state(root: Path, depth: int) -> tuple[str, set[int]]:
    """A digest of the paths and stamps of the files that count, and their change times."""
    state, changed = hashlib.sha256(), set[int]()
    try:
        for folder, files in walk(root, depth):
            if names := [*files["tables"], *files["audio_files"], *files["archives"]]:
                start = f"{folder}/"
                stamps = [file_stamp(start + name) for name in names]
                state.update(ascii((start, names, stamps)).encode())
                changed.update(stamp[2] for stamp in stamps if stamp)
    except InputError as error:
        return str(error), changed
    return state.hexdigest(), changed
