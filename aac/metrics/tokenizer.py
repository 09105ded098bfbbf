"""Tokenize captions for scoring: in process where that is known to be right, else with Java."""

import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from aac.metrics.java import jar, java_command
from aac.metrics.ptb import PUNCTUATION, is_ordinary, split_in_process
from aac.metrics.score import Unavailable

_PATIENCE = 180


class Tokenized(NamedTuple):
    texts: list[str]
    #: False where an unusual caption needed Java and went without.
    exact: bool


def tokenize(captions: Sequence[str]) -> Tokenized:
    # One line each: Java's answers are paired with captions by line.
    lines = [" ".join(caption.replace("\0", " ").split()) for caption in captions]
    unusual = [line for line in dict.fromkeys(lines) if not is_ordinary(line)]
    try:
        from_java = dict(zip(unusual, split_with_java(unusual), strict=True)) if unusual else {}
    except Unavailable:
        from_java = {}
    texts = [from_java[line] if line in from_java else split_in_process(line) for line in lines]
    return Tokenized(texts, exact=len(from_java) == len(unusual))


def split_with_java(lines: Sequence[str]) -> list[str]:
    command = [*java_command(), "-cp", str(jar("tokenizer/stanford-corenlp-3.4.1.jar"))]
    command += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    # The tokenizer looks past a line's end, so a neutral line keeps each caption from the next.
    text = "".join(f"{line}\nx\n" for line in lines).encode(errors="replace")
    try:
        answer = subprocess.run(
            command, input=text, capture_output=True, timeout=_PATIENCE, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(f"Java's tokenizer failed: {error}") from error
    split = answer.stdout.decode(errors="replace").splitlines()
    if split[1::2] != ["x"] * len(lines):
        raise Unavailable("Java's tokenizer did not answer line for line")
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in PUNCTUATION)
        for line in split[::2]
    ]
