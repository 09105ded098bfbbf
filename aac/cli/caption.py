"""`aac caption`: caption files or folders with a trained run."""

import argparse
import csv
import importlib.util
import sys
from pathlib import Path

from aac.cli.output import checked_output, guarded_name, save_csv
from aac.common.errors import InputError, count
from aac.store.layout import CAPTION_COLUMNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "run_dir",
        metavar="RUN_DIR",
        help="a trained run's folder (the run_dir column of runs.csv), or a copy of it",
    )
    add("audio", nargs="+", metavar="AUDIO", help="audio or video files, or folders of them")
    add("--out", metavar="FILE", help="write a DCASE submission file instead of printing it")
    add(
        "--window",
        metavar="SECONDS",
        help="split the audio into windows of this length, and caption each with its start and "
        "end time",
    )
    add("--beam", metavar="N", help="the beam width (default: the run's own)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=V",
        help="override one of the run's decoding settings, as in decode.no_repeat=true; repeatable",
    )
    add(
        "--ensemble",
        action="store_true",
        help="caption with an ensemble of all seeds of the run's configuration",
    )
    add(
        "--with",
        dest="others",
        action="append",
        default=[],
        metavar="RUN_DIR",
        help="add this run to the ensemble, instead of the other seeds; repeatable",
    )
    add(
        "--base-model",
        metavar="DIR",
        help="a copy of an hf: decoder's language model, if the original has moved or changed",
    )
    add("--skip-bad", action="store_true", help="skip unusable files, and list them")
    add(
        "--plugins",
        action="append",
        default=[],
        metavar="FILE",
        help="the Python file that defines the run's own encoder or decoder; repeatable",
    )


def run(flags: argparse.Namespace) -> int:
    out = checked_output("--out", flags.out, flags.audio)
    for file in flags.plugins:
        _import(Path(file).expanduser().resolve())
    from aac.inference.caption import caption_files
    from aac.inference.members import seeds_beside

    runs = [flags.run_dir, *flags.others]
    if flags.ensemble and not flags.others:
        runs = seeds_beside(Path(flags.run_dir).expanduser())
        print(f"An ensemble of {count(len(runs), 'seed')}", file=sys.stderr)
    decode = dict(item.partition("=")[::2] for item in flags.set)
    decode |= {} if flags.beam is None else {"beam": flags.beam}
    captions, notes = caption_files(
        runs, flags.audio, flags.window, decode, flags.skip_bad, flags.base_model
    )
    timed = flags.window is not None
    header = [*CAPTION_COLUMNS, *["start", "end"] * timed]
    rows = [
        [guarded_name(c.file_name), c.text, *[f"{c.start:.2f}", f"{c.end:.2f}"] * timed]
        for c in captions
    ]
    for note in notes:
        print(f"warning: {note}.", file=sys.stderr)
    if out:
        save_csv(out, header, rows)
        print(f"{count(len(rows), 'caption')} in {out}")
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows([header, *rows])
    return 0


def _import(file: Path) -> None:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise InputError(
            f"--plugins {file} is not a Python file. Name the sweep file or its module."
        )
    if getattr(sys.modules.get(file.stem), "__file__", None) != str(file):
        sys.path.insert(0, str(file.parent))
        sys.modules[file.stem] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
