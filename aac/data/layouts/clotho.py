"""Clotho: its tables, the metadata beside them, and its download."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from aac.common.download import DownloadError, download, md5_fault
from aac.common.errors import InputError
from aac.data.io.caption_files import read_captions
from aac.data.io.clip_names import spellings
from aac.data.io.columns import ReadOptions
from aac.data.io.source_ids import source_ids
from aac.data.io.splits import split_word
from aac.data.io.table import column_name
from aac.data.io.table_files import read_table
from aac.data.io.tree import Tree
from aac.data.layouts.manifest import ClipManifest, CorpusTable
from aac.data.layouts.own import is_secondary, one_set, word_of

FOLDERS = {"train": "development", "val": "validation", "test": "evaluation"}
#: A folder that holds this file is labelled synthetic, also when it is given as `--data`.
SYNTHETIC_MARK = "SYNTHETIC.txt"

ZENODO = "https://zenodo.org/records/4783391"
#: Version 2.1's, as the aac-datasets and soundata packages list them.
MD5 = {
    "clotho_captions_development.csv": "d4090b39ce9f2491908eebf4d5b09bae",
    "clotho_captions_validation.csv": "5879e023032b22a2c930aaa0528bead4",
    "clotho_captions_evaluation.csv": "1b16b9e57cf7bdb7f13a13802aeb57e2",
    "clotho_metadata_development.csv": "170d20935ecfdf161ce1bb154118cda5",
    "clotho_metadata_validation.csv": "2e010427c56b1ce6008b0f03f41048ce",
    "clotho_metadata_evaluation.csv": "13946f054d4e1bf48079813aac61bf77",
    "clotho_audio_development.7z": "c8b05bc7acdb13895bb3c6a29608667e",
    "clotho_audio_validation.7z": "7dba730be08bada48bd15dc4e668df59",
    "clotho_audio_evaluation.7z": "4569624ccadf96223f19cb59fe4f849f",
}


def table_name(split: str) -> str:
    return f"clotho_captions_{FOLDERS[split]}.csv"


def metadata_name(split: str) -> str:
    """This table has the Freesound ids by which Clotho's recordings are found in WavCaps."""
    return f"clotho_metadata_{FOLDERS[split]}.csv"


def archive_name(split: str) -> str:
    return f"clotho_audio_{FOLDERS[split]}.7z"


def url_of(name: str) -> str:
    return f"{(os.environ.get('AAC_CLOTHO_URL') or f'{ZENODO}/files').rstrip('/')}/{name}"


def read_clotho(
    folder: Path, paths: Sequence[Path], tree: Tree, options: ReadOptions
) -> ClipManifest | None:
    """`paths` are the tables under `folder` that may be its own."""
    primary = {
        word_of(p)
        for p in paths
        if "clotho_captions" in column_name(p.stem) and not is_secondary(p)
    }
    tables = []
    for path in paths:
        if is_secondary(path) and word_of(path) in primary:
            continue
        if column_name(path.stem).startswith("clotho_captions_") and split_word(path.stem):
            content, sources = read_captions(path, "corpus", options), _sources(path, tree.tables)
            entries = [
                entry._replace(sources=entry.sources + sources.get(_key(entry.id), ()))
                for entry in content.entries
            ]
            if any(text for entry in entries for text in entry.captions):
                tables.append(CorpusTable(path, replace(content, entries=entries), word_of(path)))
    return ClipManifest("clotho", one_set(folder, tables), tree) if tables else None


def _sources(captions: Path, tables: Sequence[Path]) -> dict[str, tuple[str, ...]]:
    """By `_key`, the ids in the metadata table that belongs to a table of captions."""
    wanted = column_name(captions.stem).replace("captions", "metadata")
    fitting = [table for table in tables if column_name(table.stem) == wanted]
    fitting = [table for table in fitting if not is_secondary(table)] or fitting
    beside = [table for table in fitting if table.parent == captions.parent]
    sources: dict[str, tuple[str, ...]] = {}
    for table in beside or fitting:
        try:
            metadata = read_table(table, lambda names: "file_name" in names)
            if "file_name" not in metadata.headings:
                raise InputError(f"{table} has no header with file_name and sound_id.")
        except InputError as error:
            raise InputError(
                f"{error} This table says which clips are cut from one recording."
            ) from error
        sources |= {_key(row.cells["file_name"]): source_ids(row.cells) for row in metadata.rows()}
    return sources


def _key(name: str) -> str:
    """Re-saving a table may lose the spaces around a name, and converting audio its extension."""
    stem, last = spellings(name)[2].rpartition(".")[0], spellings(name)[-1]
    return stem if stem.strip() == last else last


def fetch_clotho(folder: Path) -> None:
    """Add only the missing files, each atomically. A downloaded archive is then removed."""
    import py7zr

    work = folder / ".download"
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        for split, name in FOLDERS.items():
            table, archive = table_name(split), archive_name(split)
            for each in (table, metadata_name(split)):
                download(url_of(each), folder / each, md5_fault(MD5[each]))
                (folder / f"{each}.lock").unlink(missing_ok=True)
            wanted = [entry.id for entry in read_captions(folder / table, "corpus").entries]
            if all((folder / name / clip).is_file() for clip in wanted):
                continue
            own = (folder / archive).is_file() and not md5_fault(MD5[archive])(folder / archive)
            packed = (folder if own else work) / archive
            if not own:
                download(url_of(archive), packed, md5_fault(MD5[archive]))
            print(f"{archive}: unpacking")
            shutil.rmtree(work / name, ignore_errors=True)
            with py7zr.SevenZipFile(packed) as opened:
                opened.extractall(work)
            if not (work / name).is_dir():
                raise DownloadError(f"{packed} has no folder {name}")
            (folder / name).mkdir(exist_ok=True)
            for file in list((work / name).iterdir()):
                if not (folder / name / file.name).exists():
                    file.rename(folder / name / file.name)
            shutil.rmtree(work / name)
            (work / archive).unlink(missing_ok=True)
