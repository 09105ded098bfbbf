"""Build the worked study's corpus: ESC-10's recordings, with captions borrowed by keyword.

    python reports/esc10/build_corpus.py ESC-10 OUT --captions audiocaps/dataset/*.csv clotho/*.csv

ESC-10 has class labels only. Each clip gets five captions that people wrote for other clips, and
that name its class and no other. No caption is in two splits. The same inputs give the same corpus.
"""

import argparse
import hashlib
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

#: By the number that begins the class's folder, as in `001 - Dog bark`.
KEYWORDS = {
    "001": r"\bdogs?\b.*\bbark",
    "002": r"\brain(s|ing|fall)?\b",
    "003": r"\bwaves?\b",
    "004": r"\b(baby|infant)\b.*\bcr(y|ies|ying)\b",
    "005": r"\btick",
    "006": r"\bsneez",
    "007": r"\bhelicopter",
    "008": r"\bchain ?saw|\bsaw(s|ing)?\b",
    "009": r"\brooster",
    "010": r"\bfire\b.*\b(crack|burn)|\bcrackl.*\bfire\b",
}
#: Clotho's names for the splits, and ESC-10's folds in each. No recording is in two folds.
FOLDS = {"development": "123", "validation": "4", "evaluation": "5"}
PER_CLIP, PER_CLASS, MOST_WORDS = 5, 200, 15


def shuffled(texts: Iterable[str]) -> list[str]:
    """An order that is the same in every version of Python."""
    return sorted(texts, key=lambda text: hashlib.sha256(text.encode()).digest())


def captions_by_class(tables: Sequence[Path]) -> dict[str, list[str]]:
    """The shortest captions of each class, since longer ones name more of other sounds."""
    distinct = set()
    for table in tables:
        cells = pd.read_csv(table, dtype=str).filter(regex=r"^caption(_\d)?$").stack().dropna()
        distinct |= {" ".join(re.findall("[a-z]+", text.lower())) for text in cells}
    found: dict[str, list[str]] = {number: [] for number in KEYWORDS}
    for text in sorted(shuffled(distinct), key=lambda text: text.count(" ")):
        classes = [number for number, keyword in KEYWORDS.items() if re.search(keyword, text)]
        if len(classes) == 1 and text.count(" ") < MOST_WORDS:
            found[classes[0]].append(text)
    return {number: shuffled(texts[:PER_CLASS]) for number, texts in found.items()}


def build(esc10: Path, tables: Sequence[Path], out: Path) -> None:
    captions = captions_by_class(tables)
    clips = {number: sorted(esc10.glob(f"{number} - */[1-5]-*.ogg")) for number in KEYWORDS}
    for number, texts in captions.items():
        if not clips[number]:
            sys.exit(
                f"{esc10} has no clips in a folder '{number} - ...'. Name ESC-10's own folder."
            )
        if len(texts) < 5 * PER_CLIP:
            sys.exit(f"Only {len(texts)} captions fit class {number}. Give more tables.")
    if out.exists():
        sys.exit(f"{out} exists already. Name a new folder.")
    for split, folds in FOLDS.items():
        (out / split).mkdir(parents=True)
        rows = []
        for number, texts in captions.items():
            # Each fold has every fifth caption. A class with too few repeats them within a split.
            pool = [text for fold in folds for text in texts[int(fold) - 1 :: 5]]
            own = [clip for clip in clips[number] if clip.name[0] in folds]
            for place, clip in enumerate(own):
                shutil.copyfile(clip, out / split / clip.name)
                chosen = (pool[(PER_CLIP * place + n) % len(pool)] for n in range(PER_CLIP))
                rows.append([clip.name, *chosen])
        header = ["file_name", *(f"caption_{n + 1}" for n in range(PER_CLIP))]
        pd.DataFrame(rows, columns=header).to_csv(out / f"clotho_captions_{split}.csv", index=False)
        print(f"{split}: {len(rows)} clips")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("esc10", type=Path, help="a clone of github.com/karolpiczak/ESC-10")
    parser.add_argument("out", type=Path, help="the new corpus's folder")
    parser.add_argument(
        "--captions", type=Path, nargs="+", required=True, help="AudioCaps' and Clotho's tables"
    )
    flags = parser.parse_args()
    build(flags.esc10, flags.captions, flags.out)


if __name__ == "__main__":
    main()
