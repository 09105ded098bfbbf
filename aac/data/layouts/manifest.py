"""What every layout is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aac.data.io.caption_files import CaptionFile
from aac.data.io.tree import Tree

#: By a layout's name in `aac data check --json`, what messages call it.
TITLES = {
    "clotho": "Clotho",
    "audiocaps": "AudioCaps",
    "musiccaps": "MusicCaps",
    "wavcaps": "WavCaps",
    "macs": "MACS",
    "own": "a corpus of your own",
}
#: Copies of these corpora normally miss clips, since each user downloads the audio separately.
INCOMPLETE = ("audiocaps", "musiccaps", "wavcaps")


class CorpusTable(NamedTuple):
    path: Path
    content: CaptionFile
    #: The word for its split in its name, or "" where its rows or their folders say.
    word: str = ""


@dataclass(frozen=True)
class ClipManifest:
    layout: str
    tables: Sequence[CorpusTable]
    #: Where the audio files are.
    tree: Tree
    #: Each row's file by its id, where the layout knows better than a search by name.
    files: Mapping[str, Path] | None = None
    #: The length of a clip whose row gives only its start, in seconds.
    clip_seconds: float | None = None
    notes: Sequence[str] = ()

    @property
    def columns(self) -> str:
        """One line on the columns that were used."""
        by_use = {table.content.used: table.path.name for table in self.tables}
        named = (f"{name}: {used}" for used, name in by_use.items())
        return "; ".join(named if len(by_use) > 1 else by_use)
