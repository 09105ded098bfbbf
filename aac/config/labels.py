"""A label: the name that a user gives a row, and perhaps the LaTeX that prints it."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from aac.common.errors import InputError

_LATEX = re.compile(r"(?:^|\s)tex:")
_ESCAPED = re.compile(r"\\.")


class Label(NamedTuple):
    text: str
    #: Empty unless the user has written it after `tex:`. It is passed through as it is.
    latex: str = ""


def read_label(written: str) -> Label:
    """`Ours tex:Ours~\\cite{x}` is `Ours`, except in LaTeX."""
    text, *latex = (" ".join(part.split()) for part in _LATEX.split(written, maxsplit=1))
    return Label(text, *latex)


def check_label(written: object) -> str:
    """A mistake in its LaTeX would otherwise show only as an error in the user's paper."""
    if not isinstance(written, str) or not read_label(written).text:
        raise InputError(
            f"The label {written!r} has no plain name. Begin it with one, as in 'Ours' or "
            r"'Ours tex:Ours~\cite{ours}'."
        )
    if re.search(r"[\a\b\f\r\t\v\n]", written) and read_label(written).latex:
        raise InputError(
            f"The label {written!r} has a control character, because Python reads a backslash in "
            "an ordinary string as an escape. Write it as a raw string: r'...'."
        )
    bare = _ESCAPED.sub("", read_label(written).latex)
    depths = [0, *accumulate((c == "{") - (c == "}") for c in bare)]
    faults = {
        "braces that do not match": min(depths) < 0 or depths[-1],
        "a $ that is not closed": bare.count("$") % 2,
        "a bare %, & or #": re.search("[%&#]", bare),
        "a backslash at its end": bare.endswith("\\"),
    }
    if fault := next((name for name, found in faults.items() if found), None):
        raise InputError(
            f"The LaTeX of the label {written!r} has {fault}. Correct it, or leave out tex: to "
            "have the name printed as it is."
        )
    return written


def differing_axes(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """The axes that tell apart the rows which share a label."""
    axes = dict.fromkeys(axis for row in rows for axis in row)
    return [axis for axis in axes if len({row.get(axis) for row in rows}) > 1]
