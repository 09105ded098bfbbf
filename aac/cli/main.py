"""The `aac` command."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import aac
from aac.cli import caption, clean, data_check, fetch, score, status, sync
from aac.cli.doctor import doctor
from aac.config.arguments import Parser, add_root_flag
from aac.config.defaults import choose_root
from aac.config.errors import exit_with


def make_parser() -> Parser:
    parser = Parser(
        prog="aac", description="Tools beside the sweeps.", epilog="example:\n  aac doctor"
    )
    parser.add_argument("--version", action="version", version=f"aac-sweep {aac.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        name: str,
        summary: str,
        example: str,
        run: Callable[[argparse.Namespace], int],
        under: Any = commands,
    ) -> argparse.ArgumentParser:
        epilog = f"example:\n  aac {name} {example}".rstrip()
        command = under.add_parser(
            name.split()[-1], help=summary, description=summary, epilog=epilog
        )
        command.set_defaults(command=run)
        return command

    summary = "caption sound files with a trained run"
    example = "runs/train/KEY recordings/ --out submission.csv"
    caption.add_arguments(add("caption", summary, example, caption.run))
    data = commands.add_parser(
        "data", help="check a corpus", epilog="example:\n  aac data check DIR"
    )
    summary = "read a corpus as a sweep would, and list what is wrong with it"
    actions = data.add_subparsers(metavar="ACTION", required=True)
    data_check.add_arguments(add("data check", summary, "/data/clotho", data_check.run, actions))
    example = "predictions.csv clotho_captions_evaluation.csv --per-clip clips.csv"
    score.add_arguments(add("score", "score any system's captions", example, score.run))
    summary = "show what this machine can run, and how to mend each lack"
    add_root_flag(add("doctor", summary, "", lambda flags: doctor(choose_root(flags.root))))
    summary = "download PANNs weights, CoreNLP for SPICE, or Clotho"
    fetch.add_arguments(add("fetch", summary, "cnn10", fetch.run))
    summary = "show what is done, running and failed, and the time left"
    status.add_arguments(add("status", summary, "grid_m_lambda-clotho-paper", status.run))
    summary = "list what no sweep refers to, ask, and remove it"
    clean.add_arguments(add("clean", summary, "--forget first-try", clean.run))
    summary = "bring MLflow up to date with the run folders"
    add_root_flag(add("sync", summary, "--root /scratch/aac", sync.run))
    return parser


def main(argv: Sequence[str] | None = None) -> NoReturn:
    def run() -> int:
        flags = make_parser().parse(argv)
        return int(flags.command(flags))

    exit_with(run)
