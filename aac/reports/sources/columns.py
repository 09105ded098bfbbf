"""The columns of `runs.csv`, their other spellings, and cells that a spreadsheet must not run."""

import re

from aac.config.experiment import SHORT_KEYS
from aac.data.io.splits import split_word
from aac.data.io.table import column_name, words_of
from aac.metrics.names import DIVERSITY, FLUENCY, METRICS
from aac.store.results import COSTS

#: The last column of each of the report's CSV files.
TEST_SET = "test_set"
_FIRST_COSTS = COSTS.index("weights_bytes") + 1
#: The columns after the scores. The first release ended with `about`, and its columns keep their
#: places, so every new one goes at the end.
TRAILING = (
    *("signature", "val_signature", "labels", "baseline", "device", "precision", "code", "stale"),
    *COSTS[:_FIRST_COSTS],
    *("note", "about"),
    *COSTS[_FIRST_COSTS:],
    *("parent_runs", TEST_SET),
)
#: The metadata columns: all that are neither an axis nor a score.
METADATA = ("config", "seed", "state", "run_dir", *TRAILING)
#: The column names that mean something already, in a report or in a run's per-clip scores.
RESERVED = frozenset([*METADATA, *METRICS, *DIVERSITY, *SHORT_KEYS, "file_name"])
# The first release accepted plug-in metrics with these names, so they are reported as
# `NAME_metric` and not refused. Add every new column here, so that no plug-in stops working.
_RENAMED = {*COSTS, *FLUENCY, "code", "about", "extra_augment"}
_RENAMED |= {"parent_runs", TEST_SET, "corpus", "test_on", "recipe"}
#: The keys and types of the `about` cell, which describes the sweep on one test set.
ABOUT = {
    "name": str,
    "setup": str,
    "known_corpus": str,
    "axes": list,
    "extra_metrics": list,
    "notes": list,
    "published": list,
}
#: Its optional keys.
ABOUT_IF_SET = {"searched": bool, "earlier_looks": list, "hidden": int, "human": dict}
ABOUT_IF_SET |= {"is_block": bool, "other_corpus": dict, "staging": dict}
ABOUT_IF_SET |= {"called": dict, "better": dict}

_SPELLINGS = {name.replace("_", ""): name for name in METRICS | DIVERSITY}
_SPELLINGS |= {"cider": "cider_d", "rouge": "rouge_l", "vocabulary": "vocabulary_size"}
_SPELLINGS |= {"distinct": "distinct_share"} | {f"b{n}": f"bleu_{n}" for n in (1, 2, 3, 4)}
#: Words that a score's heading may have beside its metric and its split.
_BEST = {"best", "max"}
_QUALIFIERS = {*_BEST, "final", "last", "chosen", "score", "scores", "metric", "metrics"}
_FILLERS = ("set", "split")
# A spreadsheet runs a cell that starts like this. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def is_refused(column: str, extra_metric: str) -> bool:
    """Whether a plug-in metric may not have this column, beside the other metrics requested."""
    if column in FLUENCY:  # a run's scores.json cannot hold both the built-in and the plug-in
        return not set(FLUENCY).isdisjoint(extra_metric.split("+"))
    return column in RESERVED - _RENAMED or column.startswith("val_")


def metric_named(text: str) -> str | None:
    """`CIDEr`, `ROUGE-L` and `BLEU@4` are `cider_d`, `rouge_l` and `bleu_4`."""
    return _SPELLINGS.get(column_name(text).replace("_", ""))


def split_in(text: str) -> tuple[str, str]:
    """The split that a heading or a cell names, if it does, and its other words.

    `best_val_cider` is `("val", "best_cider")`. Beside another split's name, as in `dev-test`,
    `dev` and `eval` say nothing.
    """
    words = words_of(text)
    splits = {word: split for word in words if (split := split_word(word.removesuffix("set")))}
    named = sorted(splits.values(), key=lambda split: split not in ("dev", "eval"))
    rest = [word for word in words if word not in splits and not (splits and word in _FILLERS)]
    return (named or [""])[-1], "_".join(rest)


def score_named(heading: str) -> tuple[str, str] | None:
    """The split and the built-in metric of a heading such as `test/CIDEr` or `best_val_bleu4`."""
    split, rest = split_in(heading)
    words = rest.split("_")
    if not (metric := metric_named("_".join(word for word in words if word not in _QUALIFIERS))):
        return None
    # A best score that names no split was most likely chosen on validation.
    return split or ("eval" if _BEST & set(words) else ""), metric


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def escaped(text: str) -> str:
    """`text` as a cell that no spreadsheet runs as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
