"""The `aac` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import aac
from aac.cli.fetch import NAMES, fetch
from aac.config.arguments import Parser, add_root_flag
from aac.config.defaults import choose_root
from aac.config.errors import exit_with


def make_parser() -> Parser:
    parser = Parser(
        prog="aac", description="Tools beside the sweeps.", epilog="example:\n  aac sync"
    )
    parser.add_argument("--version", action="version", version=f"aac-sweep {aac.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    summary = "bring MLflow up to date with the run folders"
    sync = commands.add_parser(
        "sync", help=summary, description=summary, epilog="example:\n  aac sync --root /scratch/aac"
    )
    add_root_flag(sync)
    sync.set_defaults(command=_sync)
    summary = "download a PANNs checkpoint into the cache, or all three"
    weights = commands.add_parser(
        "fetch", help=summary, description=summary, epilog="example:\n  aac fetch cnn10"
    )
    weights.add_argument("name", metavar="NAME", help=", ".join(NAMES))
    weights.set_defaults(command=lambda flags: fetch(flags.name))
    return parser


def _sync(flags: argparse.Namespace) -> int:
    from aac.store.manifest import load_manifests
    from aac.tracking.backend import Backend
    from aac.tracking.mirror import mirror

    root = choose_root(flags.root)
    for manifest in load_manifests(root, []):
        try:
            mirror(root, manifest)
        except Exception as error:
            trouble = Backend(root).explain(error)
            print(f"error: {trouble}. Check MLFLOW_TRACKING_URI and try again.", file=sys.stderr)
            return 1
        print(f"{manifest.name}: up to date")
    return 0


def main(argv: Sequence[str] | None = None) -> NoReturn:
    def run() -> int:
        flags = make_parser().parse(argv)
        return int(flags.command(flags))

    exit_with(run)
