"""Print a sweep's tables and write its report folder."""

from pathlib import Path

from aac.config.errors import InputError
from aac.reports.analysis import Options, analyse
from aac.reports.csv_files import write_csv_files
from aac.reports.layout import main_table, matrix_table
from aac.reports.render import as_markdown, as_text
from aac.reports.rows import read_rows
from aac.store.files import write_text
from aac.store.manifest import Manifest


def publish_report(
    root: Path, manifest: Manifest, folder: Path, options: Options | None = None
) -> None:
    """The terminal gets one metric's matrix; `report.md` gets them all, that one first."""
    options = options or Options()
    sweep = read_rows(root, manifest)
    analysis = analyse(sweep, options)
    metrics = dict.fromkeys([options.metric, *sweep.metrics])
    tables = [main_table(analysis), *(matrix_table(analysis, metric) for metric in metrics)]
    print(as_text(sweep.name, sweep.setup, tables[:2]))
    try:
        write_csv_files(analysis, folder)
        write_text(folder / "report.md", as_markdown(sweep.name, sweep.setup, tables))
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {folder}: {error.strerror}. "
            "Write it elsewhere with `python -m aac.reports.tables --out DIR`."
        ) from error
    print(f"Report: {folder / 'report.md'}, with its CSV files beside it")
