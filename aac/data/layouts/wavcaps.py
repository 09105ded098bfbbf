"""WavCaps: `json_files/SOURCE/*_final.json`, with each clip's audio as `SOURCE/ID.flac`."""

from dataclasses import replace
from pathlib import Path

from aac.common.errors import InputError, listed
from aac.data.io.caption_files import read_captions
from aac.data.io.clip_names import spellings
from aac.data.io.columns import ReadOptions
from aac.data.io.entries import CaptionEntry
from aac.data.io.observed import ObservedFiles
from aac.data.io.table import column_name
from aac.data.io.tree import Tree
from aac.data.layouts.manifest import ClipManifest, CorpusTable

#: By how its table's name begins, each source of the published corpus.
_SOURCES = {"as": "AudioSet_SL", "bbc": "BBC_Sound_Effects", "fsd": "FreeSound", "sb": "SoundBible"}
_TABLES = "json_files"


def read_wavcaps(
    tree: Tree, named: Path | None, options: ReadOptions, disk: ObservedFiles
) -> ClipManifest | None:
    """`named` is the one table that the user has named. Sources without audio are passed over."""
    sources = {path: _source_of(path) for path in ([named] if named else tree.tables)}
    if not (tables := {source: path for path, source in sources.items() if source}):
        return None
    above = next(iter(tables.values())).parents
    if not tree.audio_files and (home := next((p for p in above[:2] if p.name == _TABLES), None)):
        tree = disk.scan(home.parent)
    # Freesound's rows also have the uploader's `file_name`, which no file of the corpus has.
    options = replace(options, ids=options.ids or ["id"], captions=options.captions or ["caption"])
    files: dict[str, Path] = {}
    found, absent = [], []
    for source, path in tables.items():
        if not (own := _audio_of(tree, source, alone=len(tables) == 1)):
            absent.append(source)
            continue
        files |= own
        content = read_captions(path, "corpus", options)
        entries = [_in_source(entry, source) for entry in content.entries]
        found.append(CorpusTable(path, replace(content, entries=entries)))
    if not found:
        raise InputError(
            f"{tree.root} has WavCaps' tables but none of its audio. Unpack each source's audio "
            f"into a subfolder with that source's name: {listed(absent)}."
        )
    notes = (
        [f"WavCaps is read without {listed(absent)}, whose audio is not there."] if absent else []
    )
    return ClipManifest("wavcaps", found, tree, files, notes=notes)


def _source_of(table: Path) -> str | None:
    start, final, rest = table.stem.partition("_final")
    if not final or table.suffix != ".json" or rest:
        return None
    return _SOURCES.get(start) or (
        table.parent.name if table.parent.parent.name == _TABLES else None
    )


def _audio_of(tree: Tree, source: str, alone: bool) -> dict[str, Path]:
    """Map each clip of a source to its file.

    Two sources use the same numbers, so the innermost folder that is named for a source decides.
    """
    word = _folder_prefix(source)
    words = (word, *map(_folder_prefix, _SOURCES.values()))

    def is_own(folder: Path) -> bool:
        names = map(_folder_prefix, reversed(folder.parts))
        return next((name for name in names if name.startswith(words)), "").startswith(word)

    folders = set(filter(is_own, {path.parent for path in tree.audio_files}))
    own = (path for path in tree.audio_files if path.parent in folders or (alone and not folders))
    files: dict[str, Path] = {}
    for path in own:
        if (first := files.setdefault(f"{source}/{spellings(path.name)[-1]}", path)) != path:
            raise InputError(f"{first} and {path} are the same WavCaps clip. Keep one copy.")
    return files


def _folder_prefix(name: str) -> str:
    word = column_name(name).replace("_", "")
    return next((short for short in ("audioset", "bbc") if word.startswith(short)), word)


def _in_source(entry: CaptionEntry, source: str) -> CaptionEntry:
    """With the source id by which it is matched with Clotho's and AudioCaps' clips."""
    stem = spellings(entry.id)[-1]
    ids = {"FreeSound": [f"freesound_id:{stem}"], "AudioSet_SL": [f"youtube_id:{stem[-11:]}"]}
    return entry._replace(id=f"{source}/{stem}", sources=(*entry.sources, *ids.get(source, ())))
