"""The `aac` command."""

import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from pkgutil import resolve_name
from typing import NoReturn

import aac
from aac.common.arguments import Parser
from aac.common.errors import exit_with

#: Each one's summary and example. Its module has `add_arguments` and `run`.
COMMANDS = {
    "init": (
        "create or update a working folder with the example sweep files and cluster scripts",
        "work",
    ),
    "doctor": ("show what this machine can run, and how to fix what is missing", ""),
    "fetch": (
        "download an encoder's weights, CoreNLP for SPICE, FENSE's models, or Clotho",
        "cnn10",
    ),
    "data check": ("read a corpus as a sweep would, and list its problems", "/data/clotho"),
    "status": (
        "show what is done, running and failed, the time left, and earlier plans",
        "--root /scratch/aac",
    ),
    "cancel": (
        "stop all seeds of one configuration, while the rest of the sweep continues",
        "study m=4,lambda=2",
    ),
    "sync": ("bring MLflow up to date with the run folders", "--root /scratch/aac"),
    "clean": (
        "list the stored files that no sweep needs, and remove them after confirmation",
        "--forget first-try",
    ),
    "caption": (
        "caption audio files with a trained run",
        "runs/train/KEY recordings/ --out submission.csv",
    ),
    "score": (
        "score any system's captions",
        "predictions.csv clotho_captions_evaluation.csv --per-clip clips.csv",
    ),
}
#: What the scripts in `cluster/` run. Their arguments are Ray's or a sweep's, and pass unparsed.
CLUSTER_COMMANDS = {
    "head": ("start a Ray head, as cluster/local.sh does", "aac.execution.ray.head:run_head"),
    "slurm": (
        "run a sweep in a Slurm job, as cluster/slurm.sbatch does",
        "aac.execution.slurm.job:run_job",
    ),
}


def make_parsers(wanted: Collection[str]) -> dict[str, Parser]:
    """By command, and `aac`'s own under "". Only the `wanted` are loaded, so help is quick."""
    top = Parser(
        prog="aac",
        description="Set up, monitor and clean up sweeps, caption audio, and score captions.",
        epilog=_example("doctor"),
    )
    top.add_argument("--version", action="version", version=f"aac-sweep {aac.__version__}")
    parsers, groups = {"": top}, {"": top.add_subparsers(metavar="COMMAND", required=True)}
    for name, (summary, _) in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        if group not in groups:
            above = groups[""].add_parser(group, help=f"{word}: {summary}", epilog=_example(name))
            groups[group] = above.add_subparsers(metavar="ACTION", required=True)
        parsers[name] = groups[group].add_parser(
            word, help=summary, description=summary, epilog=_example(name)
        )
        if name in wanted:
            module = import_module(f"aac.cli.{name.replace(' ', '_')}")
            module.add_arguments(parsers[name])
            parsers[name].set_defaults(command=module.run)
    for name, (summary, _) in CLUSTER_COMMANDS.items():
        groups[""].add_parser(name, help=summary)
    return parsers


def _example(name: str) -> str:
    return f"example:\n  aac {name} {COMMANDS[name][1]}".rstrip()


def main(argv: Sequence[str] | None = None) -> NoReturn:
    def run() -> int:
        words = sys.argv[1:] if argv is None else argv
        if words and words[0] in CLUSTER_COMMANDS:
            return int(resolve_name(CLUSTER_COMMANDS[words[0]][1])(list(words[1:])))
        wanted = [name for name in COMMANDS if name.split()[0] in words]
        flags = make_parsers(wanted)[""].parse(words)
        return int(flags.command(flags))

    exit_with(run)
