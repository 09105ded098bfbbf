"""Print each sweep's tables and t-tests, and write them as HTML, LaTeX, Markdown and CSV."""

import argparse
import csv
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aac.common.arguments import Parser, add_root_flag
from aac.common.errors import InputError, exit_with
from aac.config.fields import Spec
from aac.config.flags import choose_root
from aac.metrics.names import METRICS
from aac.reports.analysis import Options
from aac.reports.csv_files import CLIPS, FILES, TRIALS
from aac.reports.layout.report import Report
from aac.reports.memory import REMEDY
from aac.reports.publish import prepare_report, print_text, publish_report, write_report
from aac.reports.render import plain
from aac.reports.rows import SweepRows
from aac.reports.sources.named_rows import (
    with_baseline,
    with_compared,
    with_labels,
    with_shown_rows,
)
from aac.reports.sources.published import with_published_blocks
from aac.reports.sources.results.published_file import read_published
from aac.reports.sources.results.reader import Choices, Results, read_results
from aac.reports.sources.runs import mirrored_blocks, read_blocks
from aac.reports.sources.selection import filtered, joined
from aac.reports.stats.t_tests import TESTS
from aac.store.blocks import by_test_set
from aac.store.layout import report_folder
from aac.store.looks import earlier_looks, record_look
from aac.store.manifest import Manifest, load_manifests
from aac.store.report_index import read_index
from aac.store.upgrade import upgrade_root
from aac.tracking.reader import MirrorReader

_SPECS = {
    "test": Spec("", "", choices=tuple(TESTS)),
    "correction": Spec("", "", choices=("holm", "none")),
    "name_case": Spec("", "", choices=("same", "different")),
    "digits": Spec(3, "", low=0, high=10),
    "bootstrap": Spec(1000, "", low=200, high=100_000),
}
_HIDDEN = Spec("", "", choices=("std", "n"))
#: The flags that describe a file, and the flag that names that file.
_OF_A_FILE = {f"{role}_column": "from_csv" for role in ("config", "seed", "split", "dataset")}
_OF_A_FILE |= {"name_case": "from_csv", "system_column": "published"}
#: The subfolder for a report with chosen rows or names. A plain report must not undo those.
_PAPER = "paper"
#: With any of these, a report is not simply that of one sweep, in the sweep's own folder.
_ELSEWHERE = ("from_csv", "tracking_uri", "together", "where", "out")
_EXAMPLES = """examples:
  %(prog)s grid_fusion-clotho-paper --metric bleu_4 --test welch
  %(prog)s grid_full-clotho-paper --where encoder=cnn14 --metrics bleu_4 cider_d --x100
  %(prog)s grid_full-clotho-paper --label encoder=cnn14 Ours --rows encoder=cnn10 Ours --hide n
  %(prog)s --from-csv results.csv --out tables
  %(prog)s --from-csv wandb_export.csv --config-column encoder lr --seed-column trainer.seed"""


def make_parser() -> Parser:
    parser = Parser(prog="python -m aac.reports.tables", description=__doc__, epilog=_EXAMPLES)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="the sweeps to report, or an earlier plan as NAME@ID (default: every sweep)",
    )
    add_root_flag(parser)
    add(
        "--out",
        metavar="DIR",
        help="where the files go; several sweeps or datasets get a folder each (default: "
        "ROOT/reports/NAME)",
    )
    add(
        "--from-csv",
        metavar="FILE",
        help="read a table of configurations, seeds and scores instead, such as an export from "
        "MLflow or W&B",
    )
    add(
        "--config-column",
        nargs="+",
        default=[],
        metavar="NAME",
        help="that table's columns that make up a configuration (default: config, else the "
        "settings that vary)",
    )
    add("--seed-column", metavar="NAME", help="its column of seeds")
    add("--split-column", metavar="NAME", help="its column that says val or test")
    add("--dataset-column", metavar="NAME", help="its column of datasets, which get a report each")
    add(
        "--name-case",
        metavar="same|different",
        help="what its names that differ only in case are (default: ask)",
    )
    add("--tracking-uri", metavar="URI", help="read this MLflow server or database instead")
    add(
        "--together",
        action="store_true",
        help="put the sweeps in one table, with a block for each test set",
    )
    add(
        "--where",
        action="append",
        default=[],
        metavar="AXIS=V[,V...]",
        help="keep the baseline and the rows with these values; repeatable",
    )
    add(
        "--label",
        action="append",
        nargs=2,
        default=[],
        metavar=("ROW", "NAME"),
        help="rename a row, or all rows with AXIS=V; LaTeX after 'tex:' in NAME is passed through; "
        "repeatable",
    )
    add(
        "--rows",
        nargs="+",
        default=[],
        metavar="ROW",
        help="show only these rows, in this order; the correction still covers all rows",
    )
    add(
        "--hide",
        nargs="+",
        default=[],
        metavar="std|n",
        help="leave the standard deviations or the number of seeds out of the tables of scores",
    )
    add(
        "--compare",
        nargs="+",
        default=[],
        metavar="ROW",
        help="compare these rows with the baseline clip by clip (default: the best on validation)",
    )
    add("--all", action="store_true", help="print every table, and not only the main one")
    add("--published", metavar="FILE", help="quote the rows of a table of system and metrics")
    add("--system-column", metavar="NAME", help="that table's column of systems")
    add(
        "--human",
        action="store_true",
        help="add a row for people: each test reference scored against its clip's others",
    )
    add(
        "--metric",
        metavar="M",
        help=f"the metric of the pivots, the printed matrix and the choice on validation: "
        f"{', '.join(METRICS)} (default: spider if there is one, else cider_d)",
    )
    add("--metrics", nargs="+", default=[], metavar="M", help="the columns (default: all)")
    add(
        "--baseline",
        metavar="CONFIG",
        help="a row's name, for each test set that has such a row (default: the sweep file's)",
    )
    add("--test", default="student", metavar="|".join(TESTS), help="the t-test (default: student)")
    add(
        "--correction",
        default="holm",
        metavar="holm|none",
        help="for the number of comparisons (default: holm)",
    )
    add(
        "--bootstrap",
        nargs="?",
        const="1000",
        metavar="N",
        help="add intervals from N resamples of clips and seeds (default N: 1000)",
    )
    add("--digits", metavar="N", help="decimals (default: 3, or 1 with --x100)")
    add("--x100", action="store_true", help="show scores multiplied by 100; the CSV files are not")
    return parser


def report(argv: Sequence[str]) -> int:
    flags = make_parser().parse(argv)
    for name, value in vars(flags).items():
        if value == "":
            raise InputError(f"{_flag(name)} is empty. Give it a value, or leave it out.")
        if value and name in _OF_A_FILE and not getattr(flags, _OF_A_FILE[name]):
            source = _flag(_OF_A_FILE[name])
            raise InputError(f"{_flag(name)} describes the file of {source}. Give that too.")
    try:
        _report(flags, _options(flags), choose_root(flags.root))
    except MemoryError:
        raise InputError(f"The report has run out of memory. {REMEDY}") from None
    return 0


def update_paper(root: Path, sweep: str) -> bool:
    """Write the sweep's `paper` folder again, if it has one. False if it is left outdated."""
    folder = report_folder(root, sweep) / _PAPER
    if not (kept := read_index(folder).flags):
        return True
    flags = make_parser().parse([])
    vars(flags).update(kept, names=[sweep])
    try:
        (made,), _, _ = _prepare(flags, _options(flags), root)
        page = write_report(made, folder, True, kept)
    except InputError as error:
        print_text(f"warning: {folder} could not be updated, and has earlier results. {error}")
        return False
    print_text(f"Your choice of rows and names is applied to these results in {page.parent}")
    return True


def _report(flags: argparse.Namespace, options: Options, root: Path) -> None:
    reports, names, summaries = _prepare(flags, options, root)
    folders = [_folder(flags, root, name, len(names) > 1) for name in names]
    own = not any(getattr(flags, name) for name in _ELSEWHERE)
    kept = _kept_flags(flags) if own and _is_for_a_paper(flags) else {}
    for index, (name, folder) in enumerate(zip(names, folders, strict=True)):
        print(end="\n" if index else "")
        publish_report(
            reports.pop(0), folder, keeps_earlier=not flags.out, whole=flags.all, flags=kept
        )
        if own and not kept:
            update_paper(root, name)
    for summary in summaries:
        print_text(plain(summary))


def _is_for_a_paper(flags: argparse.Namespace) -> bool:
    return bool(flags.label or flags.rows or flags.hide)


def _kept_flags(flags: argparse.Namespace) -> dict[str, Any]:
    kept = {name: value for name, value in vars(flags).items() if name not in ("names", "root")}
    return kept | {"published": flags.published and str(_path(flags.published))}


def _prepare(
    flags: argparse.Namespace, options: Options, root: Path
) -> tuple[list[Report], list[str], list[str]]:
    """The reports, their folders' names, and a line on each file that was read.

    Every sweep is checked here, before any report is replaced.
    """
    if flags.human and (flags.from_csv or flags.tracking_uri):
        raise InputError(
            "--human needs the test references, and only the run folders have those. Use --root, "
            "and neither --from-csv nor --tracking-uri."
        )
    summaries = []
    if flags.from_csv:
        parts, renamed, summary = _read_file(flags, options)
        sweeps, names = list(parts.values()), _folder_names(list(parts))
        options = replace(
            options,
            metric=options.metric and renamed.get(options.metric, options.metric),
            metrics=tuple(renamed.get(name, name) for name in options.metrics),
        )
        summaries.append(summary)
    else:
        sweeps = _read(flags, root)
        # A sweep name from a server must not lead outside the reports folder.
        names = [blocks[0].name.replace("/", "-").lstrip(".") or "results" for blocks in sweeps]
    if flags.published:
        quoted, summary = read_published(_path(flags.published), flags.system_column)
        sweeps = [with_published_blocks(blocks, quoted) for blocks in sweeps]
        summaries.append(summary)
    sweeps = [with_labels(blocks, flags.label) for blocks in sweeps]
    if flags.baseline:
        sweeps = [with_baseline(blocks, flags.baseline) for blocks in sweeps]
    sweeps = [filtered(blocks, flags.where) for blocks in sweeps]
    if flags.rows:
        sweeps = [with_shown_rows(blocks, flags.rows) for blocks in sweeps]
    sweeps = [with_compared(blocks, flags.compare) for blocks in sweeps]
    return [prepare_report(blocks, options) for blocks in sweeps], names, summaries


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _options(flags: argparse.Namespace) -> Options:
    for name, spec in _SPECS.items():
        if (value := getattr(flags, name)) is not None:
            setattr(flags, name, spec.check(_flag(name), value))
    return Options(
        metric=flags.metric,
        metrics=tuple(name for given in flags.metrics for name in given.split(",") if name),
        test=flags.test,
        correction=flags.correction,
        digits=flags.digits,
        x100=flags.x100,
        hide=tuple(str(_HIDDEN.check("--hide", name)) for name in flags.hide),
        bootstrap=flags.bootstrap or 0,
    )


def _read_file(flags: argparse.Namespace, options: Options) -> Results:
    if flags.tracking_uri or flags.names:
        other = "--tracking-uri" if flags.tracking_uri else f"the name '{flags.names[0]}'"
        raise InputError(f"--from-csv reads one file and nothing else. Leave out {other}.")
    choices = Choices(
        config=[name for given in flags.config_column for name in given.split(",") if name],
        seed=flags.seed_column,
        split=flags.split_column,
        dataset=flags.dataset_column,
        metrics=[name for name in (options.metric, *options.metrics) if name],
        baseline=flags.baseline,
        name_case=flags.name_case,
    )
    results = read_results(_path(flags.from_csv), choices)
    if flags.together and len(results.parts) > 1:
        raise InputError(
            f"{flags.from_csv} has several datasets or sweeps, which get a report each. Leave "
            "--together out."
        )
    return results


def _read(flags: argparse.Namespace, root: Path) -> list[list[SweepRows]]:
    """The blocks of each report."""
    if flags.tracking_uri:
        sweeps = list(map(mirrored_blocks, MirrorReader(flags.tracking_uri).sweeps(flags.names)))
        return [joined(sweeps)] if flags.together else sweeps
    manifests = load_manifests(root, flags.names)
    upgrade_root(root)
    tables = [manifests] if flags.together else [[manifest] for manifest in manifests]
    return [_from_folders(root, table, flags.human) for table in tables]


def _from_folders(root: Path, manifests: list[Manifest], human: bool) -> list[SweepRows]:
    rows = joined([read_blocks(root, manifest) for manifest in manifests])
    plans = by_test_set(manifest.blocks for manifest in manifests)
    if len(manifests) > 1:
        looks = (earlier_looks(root, own) for own in plans)
        rows = [replace(each, earlier_looks=own) for each, own in zip(rows, looks, strict=True)]
    record_look(root, manifests)
    if not human:
        return rows
    from aac.reports.human_row import with_human_row  # loads the scorers, which few reports need

    return [with_human_row(each, root, own) for each, own in zip(rows, plans, strict=True)]


def _folder_names(parts: Sequence[str]) -> list[str]:
    """Names from a file, made safe, and different even on a disk that ignores case."""
    names: dict[str, str] = {}
    for number, part in enumerate(parts, start=1):
        name = re.sub(r"[^\w.=+-]+", "_", part)[:60].strip("._") or "other"
        while name.casefold() in names:
            name += f"-{number}"
        names[name.casefold()] = name
    return list(names.values())


def _folder(flags: argparse.Namespace, root: Path, name: str, several: bool) -> Path:
    folder = report_folder(root, name)
    if flags.from_csv:
        folder = report_folder(root, Path(flags.from_csv).stem.lstrip(".") or "results")
        folder /= name if several else ""
    if flags.where:  # a filtered report never replaces the full one
        folder /= re.sub(r"[^\w.=,+-]+", "_", "+".join(["where", *flags.where]))[:120]
    if _is_for_a_paper(flags):
        folder /= _PAPER
    if flags.out:
        folder = _path(flags.out) / (name if several else "")
    for given in filter(None, (flags.from_csv, flags.published)):
        if any(
            (folder / file).exists() and (folder / file).samefile(_path(given))
            for file in (*FILES, TRIALS, CLIPS)
        ):
            raise InputError(
                f"The report in {folder} would replace {given}, which it is made from. "
                "Name another folder with --out."
            )
    return folder


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


if __name__ == "__main__":
    csv.field_size_limit(2**31 - 1)  # W&B's summary of a run is one cell
    exit_with(lambda: report(sys.argv[1:]))
