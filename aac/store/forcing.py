"""`--force`: run a stage again although it is done, and all that is made from it.

A request is a file. Steps whose markers are older are due, so a stopped sweep continues where it
was, and both times come from the one clock of the disk.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from aac.store.files import read_json, write_json
from aac.store.layout import FORMAT, runs_folder


class Redo(frozenset[str]):
    """The stages whose stale results run again, with the stages that are forced."""

    forced: frozenset[str] = frozenset()
    #: In nanoseconds. Until the request is stored, every finished step is older than it.
    forced_at: int = sys.maxsize

    @classmethod
    def forcing(cls, stale: Iterable[str], forced: Iterable[str], at: int = sys.maxsize) -> Redo:
        redo = cls(stale)
        redo.forced, redo.forced_at = frozenset(forced), at
        return redo

    def forces(self, stages: Iterable[str], marker: Path) -> bool:
        """Whether a result that went through `stages`, and has this marker, is due."""
        return not self.forced.isdisjoint(stages) and marker.stat().st_mtime_ns < self.forced_at


def request_file(root: Path, sweep: str) -> Path:
    return runs_folder(root) / "forced" / f"{sweep}.json"


def open_request(root: Path, sweep: str, stale: Iterable[str], asked: Collection[str]) -> Redo:
    """The sweep's unfinished request, unless `asked` has a stage that it lacks."""
    path = request_file(root, sweep)
    try:
        stages, at = set(read_json(path)["stages"]), path.stat().st_mtime_ns
    except (OSError, ValueError, KeyError, TypeError):
        return Redo.forcing(stale, asked)
    if stages.issuperset(asked):
        return Redo.forcing(stale, stages, at)
    return Redo.forcing(stale, stages.union(asked))


def forced_stages(redo: Collection[str]) -> frozenset[str]:
    return redo.forced if isinstance(redo, Redo) else frozenset()


def is_new(redo: Collection[str]) -> bool:
    """Whether it forces a stage, and is not yet stored."""
    return isinstance(redo, Redo) and bool(redo.forced) and redo.forced_at == sys.maxsize


def store_request(root: Path, sweep: str, redo: Redo) -> Redo:
    write_json(request_file(root, sweep), {"format": FORMAT, "stages": sorted(redo.forced)})
    return open_request(root, sweep, redo, ())
