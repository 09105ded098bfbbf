"""Print each sweep's mean ± std table and t-test matrix, and write them as CSV and Markdown."""

import sys
from collections.abc import Sequence
from pathlib import Path

from aac.config.arguments import Parser, add_root_flag
from aac.config.defaults import choose_root
from aac.config.errors import exit_with
from aac.config.fields import Spec
from aac.metrics.score import HEADLINE, METRICS
from aac.reports.analysis import Options
from aac.reports.publish import publish_report
from aac.reports.statistics import TESTS
from aac.store.layout import report_folder
from aac.store.manifest import load_manifests

_CHOICES = {"test": tuple(TESTS), "correction": ("holm", "none")}


def make_parser() -> Parser:
    parser = Parser(
        prog="python -m aac.reports.tables",
        description=__doc__,
        epilog="example:\n  %(prog)s grid_fusion-clotho-paper --metric bleu_4 --test welch",
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="the sweeps to report (default: all)")
    add_root_flag(parser)
    add(
        "--out",
        metavar="DIR",
        help="where the files go; several sweeps get a folder each (default: ROOT/reports/NAME)",
    )
    add(
        "--metric",
        default=HEADLINE,
        metavar="M",
        help=f"the printed matrix's metric: {', '.join(METRICS)} (default: {HEADLINE})",
    )
    add("--baseline", metavar="CONFIG", help="a row's name (default: the sweep file's baseline)")
    add("--test", default="student", metavar="|".join(TESTS), help="default: student")
    add("--correction", default="holm", metavar="holm|none", help="default: holm")
    return parser


def _report(argv: Sequence[str]) -> int:
    flags = make_parser().parse(argv)
    for name, choices in _CHOICES.items():
        Spec("", "", choices=choices).check(f"--{name}", getattr(flags, name))
    options = Options(flags.metric, flags.baseline, flags.test, flags.correction)
    root = choose_root(flags.root)
    manifests = load_manifests(root, flags.names)
    for index, manifest in enumerate(manifests):
        folder = report_folder(root, manifest.name)
        if flags.out:
            out = Path(flags.out).expanduser().resolve()
            folder = out if len(manifests) == 1 else out / manifest.name
        print("\n" * bool(index), end="")
        publish_report(root, manifest, folder, options)
    return 0


if __name__ == "__main__":
    exit_with(lambda: _report(sys.argv[1:]))
