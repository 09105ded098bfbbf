"""Print a sweep's tables and write its report folder."""

import logging
import os
import shutil
import sys
from pathlib import Path

from aac.config.errors import InputError
from aac.reports.analysis import Options, analyse
from aac.reports.bootstrap import bootstrap
from aac.reports.csv_files import metrics_of_pairs, write_csv_files
from aac.reports.latex import as_latex
from aac.reports.layout.document import Document
from aac.reports.render import as_markdown, as_text
from aac.reports.rows import SweepRows
from aac.store.files import replacing, write_text

#: The figures that a report may hold. One that it no longer has must not stay behind.
_FIGURES = ("pivot-*", "p-values-*", "lambda", "learning-curves", "search-*")


def prepare_report(sweep: SweepRows, options: Options) -> Document:
    analysis = analyse(sweep, options)
    return Document(analysis, bootstrap(analysis, options.bootstrap) if options.bootstrap else None)


def publish_report(document: Document, folder: Path, write: bool = True) -> None:
    """The terminal gets one metric's matrix; the files get them all."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    _say(as_text(document, width))
    if write:
        _write_files(document, folder)
    if (paired := metrics_of_pairs(document.analysis)) != document.analysis.metrics:
        _say(f"note: for its size, ttest.csv has {paired[0]} alone. --metrics names others.")
    _say(f"Report: {folder / 'report.html'}, with Markdown, LaTeX, CSV and PDF beside it")


def _write_files(document: Document, folder: Path) -> None:
    try:
        write_csv_files(document.analysis, folder, document.bootstrap)
        write_text(folder / "report.md", as_markdown(document))
        write_text(folder / "tables.tex", as_latex(document))
        _write_pictures(document, folder)
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {folder}: {error.strerror}. "
            "Write it elsewhere with `python -m aac.reports.tables --out DIR`."
        ) from error


def _say(text: str) -> None:
    """A reader that has had enough, as `head` has, must not cost the user the files."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write_pictures(document: Document, folder: Path) -> None:
    """The figures, and `report.html`, which shows them."""
    # Matplotlib is slow to load, and on a new machine announces that it is listing the fonts.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from aac.reports.figures import draw
    from aac.reports.page import as_html

    drawings = draw(document)
    write_text(folder / "report.html", as_html(document, drawings))
    for earlier in [path for key in _FIGURES for path in folder.glob(f"figure-{key}.pdf")]:
        earlier.unlink(missing_ok=True)
    for drawing in drawings:
        with replacing(folder / f"figure-{drawing.key}.pdf") as temporary:
            temporary.write_bytes(drawing.pdf)
