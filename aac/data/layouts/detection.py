"""Recognise the layout of the folder or the table that a user has named."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from aac.common.errors import InputError, listed, nearest
from aac.data.io.caption_files import read_captions
from aac.data.io.clip_names import spellings
from aac.data.io.columns import ReadOptions
from aac.data.io.observed import ObservedFiles
from aac.data.io.splits import split_word
from aac.data.io.tree import Tree
from aac.data.layouts.clotho import read_clotho
from aac.data.layouts.macs import as_macs
from aac.data.layouts.manifest import ClipManifest, CorpusTable
from aac.data.layouts.own import SELDOM_TABLES, find_tables, has_no_captions, held_out_word, word_of
from aac.data.layouts.wavcaps import read_wavcaps
from aac.data.layouts.youtube import as_youtube

#: As in ROOT/AUDIOCAPS/csv_files_v1/train.csv.
_TABLE_DEPTH = 3
_WANTED = (
    "the tables of Clotho, AudioCaps, WavCaps, MACS or MusicCaps, or a table of your own with a "
    "file_name and a caption column"
)


def detect(
    data: Path, options: ReadOptions, disk: ObservedFiles, only_tested: bool = False
) -> ClipManifest:
    """With `only_tested`, a table that is named for a held-out split may be the only one."""
    if not (data.is_file() or data.is_dir()):
        raise InputError(f"{data} does not exist. {_hint(data)}Name a folder that holds {_WANTED}.")
    named = data if disk.is_file(data) else None
    inside = disk.scan(data.parent if named else data)
    if wavcaps := read_wavcaps(inside, named, options, disk):
        return wavcaps
    tree = _with_audio(inside, disk)
    paths = [p for p in inside.tables if len(p.relative_to(inside.root).parts) <= _TABLE_DEPTH]
    if (only_tested or not named) and (
        clotho := read_clotho(data, [named] if named else paths, tree, options)
    ):
        return clotho
    on_disk = {spellings(path.name)[-1] for path in tree.audio_files}
    if named:
        tables = [CorpusTable(named, read_captions(named, "corpus", options, on_disk))]
    elif not (tables := find_tables(data, paths, options, on_disk)):
        _refuse(inside, paths, options)
    if only_tested and not tables[0].word and (word := held_out_word(tables[0].path)):
        tables = [table._replace(word=word) for table in tables]
    manifest = ClipManifest("own", tables, tree)
    return as_youtube(manifest) or as_macs(manifest) or manifest


def check_no_table_is_missing(
    manifest: ClipManifest, splits: Sequence[str], options: ReadOptions
) -> None:
    """A corpus that has lost one of its tables must not have that split drawn in its place."""
    tables, tree = [table.path for table in manifest.tables], manifest.tree
    words, clotho = {table.word for table in manifest.tables}, manifest.layout == "clotho"
    if "" in words and not split_word(tables[0].stem):
        return
    unused = [t for t in tree.tables if t not in tables and t.suffix == tables[0].suffix]
    folders = {split_word(folder.name) for folder in {path.parent for path in tree.audio_files}}
    for split in splits:
        called = {"val": {"val"}, "test": {"test", "eval"}}[split] - words
        beside = [t for t in unused if word_of(t) in called and "metadata_" not in t.name]
        # A challenge publishes its test clips without captions, as DCASE does for Clotho.
        called -= {"test"} if clotho else set(map(word_of, filter(has_no_captions, beside)))
        beside = [table for table in beside if word_of(table) in called]
        for table in beside[:1]:
            read_captions(table, "corpus", options)  # its error is more specific
        published = split == "test" if clotho else manifest.layout == "audiocaps"
        if beside or called & folders or published:
            raise InputError(
                f"{tree.root} has {listed([table.name for table in tables])}, but no table for the "
                f"{split} split. Put that table in the same folder as the others, and name that "
                "folder."
            )


def _with_audio(tree: Tree, disk: ObservedFiles) -> Tree:
    """If the folder holds only tables, look for the audio in the folders beside it."""
    if tree.audio_files or any(path.suffix not in (".xls", ".ods") for path in tree.archives):
        return tree
    try:
        above = disk.scan(tree.root.parent, depth=3)
    except InputError:
        return tree
    # Audio beside other tables may be another corpus's, under the same names.
    tables = [path for path in above.tables if path.suffix.lower() not in SELDOM_TABLES]
    others = {path.parent for path in tables} - {tree.root, above.root}
    above.audio_files = [path for path in above.audio_files if others.isdisjoint(path.parents)]
    return above if above.audio_files else tree


def _refuse(tree: Tree, tables: Sequence[Path], options: ReadOptions) -> NoReturn:
    likely = [path for path in tables if path.suffix.lower() not in SELDOM_TABLES] or tables
    cause = f"{tree.root} holds no table of captions"
    if likely:
        try:
            read_captions(min(likely, key=lambda path: not word_of(path)), "corpus", options)
        except InputError as error:
            raise InputError(f"{cause} that can be read as it is. {error}") from error
    unpack = f"Unpack {listed([p.name for p in tree.archives], 3)}, or save it as CSV. "
    raise InputError(
        f"{cause}. {unpack if tree.archives else ''}{_hint(tree.root)}It needs {_WANTED}."
    )


def _hint(folder: Path) -> str:
    """Suggest a corpus just above or beside a folder that holds no corpus."""
    with suppress(OSError):
        for pattern in ("*.csv", "*/*.csv"):
            near = [p.parent for p in folder.parent.glob(pattern) if split_word(p.stem)]
            if near:
                return f"Did you mean {nearest(str(folder), map(str, near))}? "
    return ""
