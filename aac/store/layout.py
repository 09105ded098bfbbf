"""The names of what is stored under a root, the version of its format, and whether it is usable."""

import re
import tempfile
from functools import lru_cache
from pathlib import Path

from aac.common.errors import InputError
from aac.common.files import read_json, write_json

FORMAT = 2

#: The names of steps' folders, and of what is half written. Any other name is the user's.
KEY, TEMPORARY = re.compile(r"[0-9a-f]{20}"), re.compile(r"\.[0-9a-f]{32}\.tmp")

MARKER = "step.json"
FAILURE = "failure.json"
#: While a step has this file it counts as not done. It holds the request that put it there.
FORCED = "forced.txt"
LOG = "log.txt"
WEIGHTS = "weights.safetensors"
VOCABULARY = "vocabulary.json"
CONFIGS = "transformers.json"
HISTORY = "history.json"
#: In the `work` of a training that was told to stop early, and has.
PAUSE = "pause.json"
PROXIES = "proxies.safetensors"
SCORES = "scores.json"
CAPTION_COLUMNS = ("file_name", "caption_predicted")


@lru_cache
def runs_folder(root: Path) -> Path:
    return root / "runs"


def parses_folder(root: Path) -> Path:
    """Where SPICE keeps each caption that it has parsed."""
    return runs_folder(root) / "parses"


def report_folder(root: Path, sweep: str) -> Path:
    return root / "reports" / sweep


def plan_label(sweep: str, plan: str) -> str:
    """What one plan of a sweep is called. No sweep's own name has an `@`."""
    return f"{sweep}@{plan}"


def captions_file(split: str) -> str:
    return f"captions_{split}.csv"


def per_clip_file(split: str) -> str:
    return f"per_clip_{split}.csv"


def check_format(found: int, path: Path) -> None:
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this aac-sweep reads up to format {FORMAT}. "
            "Upgrade aac-sweep, or use another --root."
        )


def _stamp(root: Path) -> Path:
    return runs_folder(root) / "format.json"


def stored_format(root: Path) -> int | None:
    try:
        return int(read_json(_stamp(root))["format"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def check_root(root: Path) -> None:
    """Refuse a root of a newer format, which could look empty."""
    check_format(stored_format(root) or FORMAT, root)


def prepare_root(root: Path) -> None:
    """From here on, a release that knows only an older format refuses the root."""
    check_root(root)
    try:
        if stored_format(root) != FORMAT:
            write_json(_stamp(root), {"format": FORMAT})
        tempfile.TemporaryFile(dir=runs_folder(root)).close()
    except OSError as error:
        raise InputError(
            f"Cannot write under {root}: {error.strerror}. Fix that, or name another folder "
            "with --root."
        ) from error


def check_lasting(root: Path) -> None:
    if "working_dir_files" in root.parts:
        raise InputError(
            f"The root {root} is in Ray's temporary copy of --working-dir, which Ray deletes with "
            "all results. Name a permanent folder with --root."
        )
