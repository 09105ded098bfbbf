"""Print a sweep's tables and write its report folder."""

import logging
import math
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aac.common.errors import InputError, and_list
from aac.common.files import replacing, temporary_beside, write_text
from aac.reports.analysis import Options, analyse
from aac.reports.bootstrap import bootstrap
from aac.reports.csv_files import TRIALS, metrics_of_pairs, write_clips, write_csv_files
from aac.reports.folder import install, move_aside, own_files
from aac.reports.latex import as_latex, bare_tabular, caption, paper_tables, prose
from aac.reports.layout.report import Report
from aac.reports.render import as_markdown, as_text, captioned_markdown, summary_markdown
from aac.reports.rows import SweepRows, by_config
from aac.store.layout import plan_label
from aac.store.report_index import LONGEST_SUMMARY, TABLES, ReportIndex, read_index, report_names

_PAGE = "report.html"


def prepare_report(blocks: Sequence[SweepRows], options: Options) -> Report:
    pairs = [math.comb(len(by_config(block.rows)), 2) for block in blocks]
    analyses = [analyse(b, options, sum(pairs) - own) for b, own in zip(blocks, pairs, strict=True)]
    resampled = [bootstrap(each, options.bootstrap) for each in analyses if options.bootstrap]
    return Report(analyses, resampled)


def publish_report(
    report: Report,
    folder: Path,
    write: bool = True,
    keeps_earlier: bool = False,
    whole: bool = False,
    flags: Mapping[str, Any] | None = None,
) -> None:
    """The terminal gets the answer and the main table, unless `whole`. The files get everything.

    With `keeps_earlier`, another plan's report in `folder` is moved aside and not replaced.
    """
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    print_text(as_text(report, width, whole))
    page = write_report(report, folder, keeps_earlier, flags or {}) if write else folder / _PAGE
    if (paired := metrics_of_pairs(report.analyses)) != [each.metrics for each in report.analyses]:
        alone = and_list(list(dict.fromkeys(metrics[0] for metrics in paired)))
        print_text(f"note: for its size, ttest.csv has {alone} alone. --metrics names others.")
    print_text(f"Report: {page}, with Markdown, LaTeX, CSV and PDF beside it")
    print_text(f"For a paper: {page.parent / TABLES / 'scores.tex'}, with its caption beside it")
    if not whole:
        print_text("`python -m aac.reports.tables --all` prints the t-tests and the other tables.")


def write_report(
    report: Report, folder: Path, keeps_earlier: bool, flags: Mapping[str, Any]
) -> Path:
    """Write all the files, and return the path of the HTML report. Its index keeps the `flags`."""
    try:
        return _write_report(report, folder, keeps_earlier, dict(flags))
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {folder}: {error.strerror}. "
            "Write it elsewhere with `python -m aac.reports.tables --out DIR`."
        ) from error


def _write_report(report: Report, folder: Path, keeps_earlier: bool, flags: dict[str, Any]) -> Path:
    sweep, shown = report.analyses[0].sweep, read_index(folder)
    done = sum(len(each.sweep.done) for each in report.analyses)
    other_plan = shown.plan not in ("", sweep.plan)
    # The same plan has fewer finished runs once they have been removed, or while they are forced.
    displaces = (other_plan or done < shown.done) and bool(own_files(folder))
    if displaces and not done and (other_plan or not keeps_earlier):
        stays = f"No run of this plan has finished, so the earlier report stays in {folder}"
        if not keeps_earlier:
            raise InputError(f"{stays}. `aac status` lists the plans; name one, or another --out.")
        print_text(stays)
        folder, displaces = folder.with_name(plan_label(folder.name, sweep.plan)), False
    draft = temporary_beside(folder / _PAGE)
    try:
        _write_files(report, draft)
        lines = move_aside(folder) if displaces and keeps_earlier else []
        # A source that lacks a search's trials cannot write its table and its figures again.
        searches = [*folder.glob(TRIALS), *folder.glob("figure-search-*.pdf")]
        kept = [file.name for file in searches if sweep.searched and not sweep.study]
        kept += [n for n in report_names(folder) if kept and n.startswith(f"{TABLES}/search-")]
        shows = ReportIndex(
            sweep.plan,
            done=done,
            summary=summary_markdown(report, LONGEST_SUMMARY),
            metric=report.analyses[0].lead,
            chosen=[a.runs[a.chosen][0].config for a in report.analyses if a.chosen is not None],
            flags=flags,
        )
        places, warnings = install(draft, report_names(draft), folder, shows, kept)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for line in lines + warnings:
        print_text(line)
    return places.get(_PAGE, folder / _PAGE)


def _write_files(report: Report, folder: Path) -> None:
    write_csv_files(report.analyses, folder, report.resampled)
    write_text(folder / "report.md", as_markdown(report))
    write_clips(report.clips, folder)
    tables = paper_tables(report)
    write_text(folder / "tables.tex", as_latex(tables, report.name))
    for table in tables:
        write_text(folder / TABLES / f"{table.key}.tex", bare_tabular(table))
        write_text(folder / TABLES / f"{table.key}.caption.tex", caption(table))
        if not table.legend:
            write_text(folder / TABLES / f"{table.key}.md", captioned_markdown(table.headed()))
    if report.methods:
        write_text(folder / "methods.tex", prose(report.methods) + "\n")
    _write_pictures(report, folder)


def print_text(text: str) -> None:
    """Print, and survive a closed pipe (as after `| head`) so that the files are still written."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "→".encode(encoding, errors="ignore"):  # one character, so that columns stay aligned
        text = text.replace("→", ">")
    try:
        print(text.encode(encoding, errors="replace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_pictures(report: Report, folder: Path) -> None:
    """The figures, and `report.html`, which shows them."""
    # Matplotlib is slow to load, and on a new machine announces that it is listing the fonts.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from aac.reports.figures import draw
    from aac.reports.page import as_html

    drawings = [drawing for document in report.documents for drawing in draw(document)]
    write_text(folder / _PAGE, as_html(report, drawings))
    for drawing in drawings:
        with replacing(folder / f"figure-{drawing.key}.pdf") as temporary:
            temporary.write_bytes(drawing.pdf)
