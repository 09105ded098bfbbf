"""Put a report's files in a folder, leaving alone the user's own files and edits."""

import filecmp
import itertools
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low

from aac.common.errors import listed
from aac.common.files import file_digest
from aac.common.shared_disk import refresh
from aac.store.layout import plan_label
from aac.store.report_index import ReportIndex, read_index, report_names

#: Format 1 wrote no index. Its report files are recognised by their name and first bytes.
_UNINDEXED = {
    "runs.csv": rb"config,.*\bseed,state,run_dir,.*,note,about[,\r\n]",
    "summary.csv": rb"config,metric,n,mean,std(,test_set)?\r?\n",
    "ttest.csv": rb"metric,a,b,difference,p,p_adjusted(,test_set)?\r?\n",
    "baseline.csv": rb"metric,a,b,difference,p,p_adjusted,ci_low",
    "search.csv": rb"trial,config,.*,finalist,epochs,planned_epochs",
    "report.md": rb"(?s)# .*\n- [\d,]+ configurations?, [\d,]+ of ",
    "tables.tex": rb"% Compile this file with pdflatex, \\input it",
    "report.html": rb"(?s)<!DOCTYPE html>.*default-src 'none'; img-src data:",
    **{
        f"figure-{key}.pdf": rb"(?s)%PDF.*Matplotlib"
        for key in ("pivot-*", "p-values-*", "lambda", "learning-curves", "search-*")
    },
}
_BYTES_READ = 2**22
#: A report is written within this many seconds. Fewer files are copies that the user has taken.
_WRITING_SECONDS, _FEWEST_FILES = 300, 4
_BACKUP = "before-upgrade"


def install(
    source: Path,
    names: Collection[str],
    folder: Path,
    shows: ReportIndex,
    kept: Collection[str] = (),
) -> tuple[dict[str, Path], list[str]]:
    """Move the named files of `source` into `folder`, replacing all but the `kept` files there.

    Returns where each name has gone, and lines that the user must see.
    """
    index, ours = read_index(folder), own_files(folder)
    for subfolder in {(folder / name).parent for name in names}:
        subfolder.mkdir(parents=True, exist_ok=True)
    places = {name: _place(source, name, folder, ours) for name in names}
    digests = {place: file_digest(source / name) for name, place in places.items()}
    outgoing = [name for name, sha in ours.items() if name not in kept and digests.get(name) != sha]
    lines = _back_up(folder, outgoing) if index.files is None else []
    staying = {name: [ours[name]] for name in ours.keys() & set(kept)}
    final = staying | {name: [sha] for name, sha in sorted(digests.items())}
    # After a stop half-way, both reports' files must still be known as aac's.
    both = final | {name: [sha, *final.get(name, ())] for name, sha in ours.items()}
    replace(shows, files=both).save(folder)
    for name, place in places.items():
        (source / name).replace(folder / place)
    for name in ours.keys() - final.keys():
        (folder / name).unlink(missing_ok=True)
    replace(shows, files=final).save(folder)
    lines += [
        f"warning: {folder / name} is your own file, or has your edits, so it is left as it is and "
        f"does not have these results. They are in {Path(place).name} beside it."
        for name, place in places.items()
        if place != name
    ]
    return {name: folder / place for name, place in places.items()}, lines


def move_aside(folder: Path) -> list[str]:
    """Give the report in `folder` a folder of its own, named for its plan."""
    index, ours = read_index(folder), own_files(folder)
    if not ours:
        return []
    aside = folder.with_name(plan_label(folder.name, index.plan))
    _, lines = install(folder, ours, aside, index)
    if index.files is None:  # they may still hold edits, so the next report there backs them up
        index.save(aside)
    return [f"The report that was there is kept in {aside}", *lines]


def own_files(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file that aac wrote and nobody has edited since."""
    refresh(folder)
    recorded = read_index(folder).files
    if recorded is None:
        return {file.name: file_digest(file) for file in _unindexed_report(folder)}
    present = (name for name in report_names(folder) if name in recorded)
    digests = {name: file_digest(folder / name) for name in present if _is_plain(folder / name)}
    return {name: sha for name, sha in digests.items() if sha in recorded[name]}


def _place(source: Path, name: str, folder: Path, ours: Collection[str]) -> str:
    """Its own name, or else the first of `NAME.new.EXT`, `NAME.new2.EXT`… that is safe to use."""
    marks = itertools.chain(["", ".new"], (f".new{n}" for n in itertools.count(2)))
    stem, _, suffix = name.rpartition(".")
    return next(
        place
        for place in (f"{stem}{mark}.{suffix}" for mark in marks)
        if place in ours
        or not os.path.lexists(file := folder / place)
        or (_is_plain(file) and filecmp.cmp(source / name, file, shallow=False))
    )


def _unindexed_report(folder: Path) -> list[Path]:
    """Without an index, a report is known by its form, and by having been written at one time."""
    times = {
        file: file.stat().st_mtime
        for pattern, beginning in _UNINDEXED.items()
        for file in folder.glob(pattern)
        if _begins_as(file, beginning)
    }
    if sum(file.suffix != ".pdf" for file in times) < _FEWEST_FILES:
        return []
    written = median_low(times.values())
    return [file for file, time in times.items() if abs(time - written) < _WRITING_SECONDS]


def _back_up(folder: Path, names: Sequence[str]) -> list[str]:
    """A report without an index may have been edited, so keep a copy of what is replaced."""
    if not names:
        return []
    choices = itertools.chain([_BACKUP], (f"{_BACKUP}-{n}" for n in itertools.count(2)))
    backup = next(folder / name for name in choices if not os.path.lexists(folder / name))
    backup.mkdir()
    for name in names:
        (folder / name).replace(backup / name)
    return [
        f"note: the report here had no record of its files. In case you had edited any, those that "
        f"are replaced are kept in {backup}: {listed(sorted(names), 12)}."
    ]


def _begins_as(file: Path, beginning: bytes) -> bool:
    if not _is_plain(file):
        return False
    with file.open("rb") as opened:
        return bool(re.match(beginning, opened.read(_BYTES_READ)))


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
