"""The tables and the audio files under a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from aac.common.errors import InputError

#: Videos are here too, for their audio. `.rayignore` lists the same.
VIDEO_SUFFIXES = frozenset(".webm .mp4 .m4v .mkv .mov .3gp .avi .flv .wmv".split())
AUDIO_SUFFIXES = VIDEO_SUFFIXES | frozenset(
    ".wav .wave .rf64 .w64 .bwf .flac .ogg .oga .opus .mp3 .mp2 .aif .aiff .aifc .au .caf .sph "
    ".m4a .m4b .aac .ac3 .amr .wma .wv .ape .mka .weba".split()
)
TABLE_SUFFIXES = frozenset(
    ".csv .tsv .tab .txt .jsonl .ndjson .json .yaml .yml .parquet .xlsx".split()
)
MAX_FILES, DEPTH = 2_000_000, 12

_IGNORED = ("__MACOSX", "__pycache__")


@dataclass
class Tree:
    root: Path
    tables: list[Path] = field(default_factory=list)
    audio_files: list[Path] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    #: The remaining files that are not hidden. Their names do not say whether they hold audio.
    other_files: list[Path] = field(default_factory=list)


def is_audio_name(name: str) -> bool:
    return f".{name.rpartition('.')[2]}".strip().lower() in AUDIO_SUFFIXES and "." in name


def scan(root: Path, depth: int = DEPTH) -> Tree:
    tree = Tree(root)
    for folder, files in walk(root, depth):
        for kind, names in files.items():
            getattr(tree, kind).extend(folder / name for name in names)
    return tree


def walk(root: Path, depth: int) -> Iterator[tuple[Path, dict[str, list[str]]]]:
    """Each folder with the names of its files, by the field of `Tree` that they belong in.

    Links are followed, and hidden files and a sweep's own `runs/` are skipped.
    """
    seen, count, level = set(), 0, [root]
    for _ in range(depth + 1):
        folders, level = level, []
        for folder in folders:
            real = folder.resolve()
            if real in seen or (real.name == "runs" and (real / "sweeps").is_dir()):
                continue
            seen.add(real)
            entries = _entries(folder, required=folder == root)
            if (count := count + len(entries)) > MAX_FILES:
                raise InputError(
                    f"{root} holds over {MAX_FILES:,} files. Name the subfolder that holds only "
                    "the data."
                )
            files: dict[str, list[str]] = defaultdict(list)
            for entry in entries:
                name = entry.name
                stem, _, ending = name.rpartition(".")
                suffix, hidden = stem and f".{ending.lower()}", name[0] == "."
                if name.startswith(("._", "~$")) or name in _IGNORED:
                    continue
                if entry.is_dir():
                    if not hidden:
                        level.append(folder / name)
                elif suffix in AUDIO_SUFFIXES:
                    files["audio_files"].append(name)
                elif suffix in TABLE_SUFFIXES and not hidden:
                    files["tables"].append(name)
                elif suffix in (".7z", ".zip", ".gz", ".tar", ".xls", ".ods"):
                    files["archives"].append(name)
                elif not hidden and entry.is_file():
                    files["other_files"].append(name)
            yield folder, files


def _entries(folder: Path, required: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError as error:
        if not required and folder.name == "lost+found":
            return []
        raise InputError(
            f"{folder} cannot be listed: {error.strerror}. Fix its permissions, or name a "
            "folder without it."
        ) from error
