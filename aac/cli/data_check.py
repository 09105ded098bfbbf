"""`aac data check`: what a sweep would see of a corpus."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aac.common.errors import listed
from aac.common.progress import Meter
from aac.config.flags import add_flags, corpus_flags
from aac.data.corpus import Corpus, largest_m
from aac.data.io.columns import ReadOptions
from aac.data.layouts.manifest import TITLES
from aac.data.loading import check_overlap_leaves_clips, shared_between_splits, survey, unusable
from aac.data.vocabulary import Vocabulary, lacks_spaces


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DIR", help="the corpus's folder, or a single table of its captions"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_flags(parser)


def run(flags: argparse.Namespace) -> int:
    """Returns 2 if a sweep would refuse the corpus, after printing everything."""
    data, options = Path(flags.data).expanduser().resolve(), ReadOptions.of(corpus_flags(flags))
    corpus = survey(data, Meter("Checking audio", sys.stderr), options)
    facts = _facts(corpus)
    print(json.dumps(facts, indent=1) if flags.json else _text(facts))
    if bad := unusable(corpus):
        print(
            f"error: {len(bad)} of the clips cannot be used. Fix them, or give the sweep "
            "--skip-bad to leave them out.",
            file=sys.stderr,
        )
    check_overlap_leaves_clips(corpus)
    return 2 if bad else 0


def _facts(corpus: Corpus) -> dict[str, Any]:
    notes = list(corpus.notes)
    if characters := lacks_spaces(corpus.train.captions):
        notes.append("This script has no spaces between words: use --set train.tokens=characters.")
    identical = shared_between_splits(corpus.as_listed or corpus.splits, lambda clip: clip.sha256)
    return {
        "name": corpus.name,
        "layout": corpus.layout,
        "columns": corpus.columns,
        "digest": corpus.digest,
        "splits": {
            split.name: {
                "clips": len(split.clips),
                "hours": sum(clip.seconds for clip in split.clips) / 3600,
                "captions": sum(map(len, split.captions)),
            }
            for split in corpus.splits
        },
        "vocabulary": Vocabulary.of(corpus.train.captions, characters).learnt,
        "largest_m": largest_m(corpus.train.captions),
        "left_out": list(map(asdict, corpus.left_out)),
        "identical_audio": [
            [{"split": split, "file": name} for split, name in group] for group in identical
        ],
        "overlaps": list(map(asdict, corpus.overlaps)),
        "official": corpus.official,
        "notes": notes,
    }


def _text(facts: dict[str, Any]) -> str:
    m = facts["largest_m"]
    lines = [f"{facts['name']}: {TITLES[facts['layout']]}, digest {facts['digest']}"]
    lines += [f"columns: {facts['columns']}", ""]
    lines.append(f"{'split':6}{'clips':>9}{'hours':>9}{'captions':>10}")
    for name, split in facts["splits"].items():
        lines.append(f"{name:6}{split['clips']:9}{split['hours']:9.2f}{split['captions']:10}")
    lines += ["", f"vocabulary  {facts['vocabulary']}, from the training captions"]
    largest = m if m > 1 else "none: the proxy loss needs two captions per clip"
    lines.append(f"largest M   {largest}")
    lines += [f"note: {note}" for note in facts["notes"]]
    for group in facts["identical_audio"]:
        lines.append("identical: " + listed([f"{c['split']} {c['file']!r}" for c in group], 10))
    if facts["official"]:
        lines += [
            f"kept: {c['split']} {c['file']!r} matches {c['other_split']} {c['other_file']!r} "
            f"by {c['by']}"
            for c in facts["overlaps"]
        ]
    lines += [f"{c['kind']}: {c['split']} {c['file']!r}: {c['reason']}" for c in facts["left_out"]]
    return "\n".join(lines)
