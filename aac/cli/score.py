"""`aac score`: any system's captions against references."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from aac.cli.output import checked_output, guarded_name, save_csv
from aac.common.arguments import SURPLUS_HINT
from aac.common.errors import InputError
from aac.config.settings import SENTENCE_MODEL
from aac.inference.score import Scores, score
from aac.metrics.names import DIVERSITY, METRICS, ON_REQUEST


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    forms = "the reference captions: a table in Clotho's or AudioCaps' format, or JSON"
    files = [
        add(
            "predictions",
            metavar="PREDICTIONS",
            help="the system's captions: a table with the columns file_name and "
            "caption_predicted, or COCO JSON",
        ),
        add("references", metavar="REFERENCES", help=forms),
    ]
    for file in files:
        file.required = False  # for --human; with nargs="?" no flag could stand between the two
    one_system = "Name one file of predictions and one of references, and score each seed alone. "
    parser.set_defaults(**{SURPLUS_HINT: one_system})
    add(
        "--human",
        metavar="REFERENCES",
        help="estimate human performance: score each reference against the other references "
        "of its clip. Give this instead of the two files",
    )
    add(
        "--metrics",
        nargs="+",
        metavar="M",
        help=f"{', '.join(METRICS | DIVERSITY)} (default: all but {', '.join(ON_REQUEST)})",
    )
    for side, what in (("id", "the clips' ids, in either file"), ("reference", "the references")):
        text = f"the column of {what}, if it is not detected from its name; repeatable"
        add(f"--{side}-column", action="append", default=[], metavar="NAME", help=text)
    add("--prediction-column", metavar="NAME", help="the column of the system's captions")
    add(
        "--json",
        action="store_true",
        help="print the scores as one JSON object, with null for an unavailable metric",
    )
    add("--per-clip", metavar="FILE", help="also write each clip's scores, as CSV")
    add("--overlap", action="store_true", help="score the clips whose ids match, and skip the rest")
    tokens = partial(
        parser.add_mutually_exclusive_group().add_argument, dest="characters", action="store_const"
    )
    tokens(
        "--characters", const=True, help="score by character, for writing systems without spaces"
    )
    tokens(
        "--words",
        const=False,
        help="score by word, for such captions if they are already split into words",
    )
    add(
        "--sbert-model",
        metavar="NAME",
        help="also compute sbert_sim, with this Sentence Transformers model (default: "
        f"{SENTENCE_MODEL})",
    )


def run(flags: argparse.Namespace) -> int:
    """Returns 1 if an installed program failed. A missing dependency only makes a metric n/a."""
    human = flags.human is not None
    if human and flags.predictions is not None:
        raise InputError("--human takes the references alone: aac score --human REFERENCES.")
    if not human and flags.references is None:
        raise InputError("Name two files: PREDICTIONS and then REFERENCES. See --help.")
    files = [flags.human] if human else [flags.predictions, flags.references]
    out = checked_output("--per-clip", flags.per_clip, files)
    named = flags.metrics and " ".join(flags.metrics).replace(",", " ").split()
    if named == []:
        raise InputError("--metrics is empty. Name some, or leave the flag out.")
    scores = score(
        flags.predictions,
        files[-1],
        metrics=named,
        overlap=flags.overlap,
        characters=flags.characters,
        sbert_model=flags.sbert_model,
        human=human,
        id_column=flags.id_column,
        prediction_column=flags.prediction_column,
        reference_column=flags.reference_column,
    )
    # With --json the output is that object alone.
    aside = sys.stderr if flags.json else sys.stdout
    print(json.dumps(scores.corpus) if flags.json else _table(scores))
    print(f"signature: {scores.signature}", file=aside)
    print(f"columns: {scores.columns}", file=aside)
    reasons: dict[str, list[str]] = {}
    for name, why in scores.unavailable.items():
        reasons.setdefault(why, []).append(name)
    for why, names in reasons.items():
        broke = names[0] in scores._failed
        line = f"{'error' if broke else 'note'}: {', '.join(names)} n/a: {why}."
        print(line, file=sys.stderr if broke else aside)
    for note in scores.notes:
        print(f"note: {note}.", file=aside)
    if "tokenizer" in scores._failed:
        print("error: Java's tokenizer failed; `aac doctor` checks Java.", file=sys.stderr)
    if out:
        _write_per_clip(out, scores)
    return 1 if scores._failed else 0


def _table(scores: Scores) -> str:
    width = max(map(len, scores.corpus), default=0)
    return "\n".join(
        f"{name:{width}}  "
        + ("n/a" if value is None else f"{value:.{4 * isinstance(value, float)}f}")
        for name, value in scores.corpus.items()
    )


def _write_per_clip(path: Path, scores: Scores) -> None:
    columns = [name for name in scores.corpus if name not in DIVERSITY]
    rows = (
        [guarded_name(clip), *(own.get(name, "") for name in columns)]
        for clip, own in scores.per_clip.items()
    )
    save_csv(path, ["file_name", *columns], rows)
