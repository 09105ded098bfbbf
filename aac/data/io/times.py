"""The columns that say where in a recording a clip lies, and the times in them."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from aac.common.errors import InputError
from aac.config.settings import NONE
from aac.data.io.columns import ReadOptions
from aac.data.io.table import SourceTable, cell_text, words_of

#: By unit, the seconds in one. A sample's length depends on the file.
UNITS = {"s": 1.0, "ms": 0.001, "us": 1e-6, "min": 60.0, "samples": None}

_UNIT_NAMES = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|μs|usecs?|micros|microseconds?",
    "min": "mins?|minutes?",
    "samples": "samples?",
}
_UNIT = "|".join(f"(?P<{unit}>{names})" for unit, names in _UNIT_NAMES.items())
_AROUND = r"segment|seg|clip|chunk|audio|event|t|time|timestamp|pos|position|frames?|in|num|n|idx"
_WORDS = {
    "start": "start|begin|beginning|onset|from|offset|t0|tmin|xmin",
    "end": "end|stop|to|until|finish|offset|t1|tmax|xmax",
    "duration": "duration|dur|length|len|(?:num|n)(?=samples|frames)",
}
#: The usual names, without their underscores.
_NAMES = {
    kind: re.compile(rf"(?:{_AROUND}|samples?)*(?:{words})(?:{_AROUND})*(?:{_UNIT})?")
    for kind, words in _WORDS.items()
}
#: Where no column has a usual name, one of these words may stand among any others.
_AMONG_OTHERS = {
    "start": {"start", "begin", "beg", "onset"},
    "end": {"end", "stop", "finish"},
    "duration": {"duration", "dur"},
}
#: These name a start only beside a column that names its end or its duration.
_PAIRED = re.compile(rf"(?:in|t|time|timestamp|pos|position)(?:point)?(?:{_UNIT})?")
_NO_TIMES = re.compile(r"id|index|idx|count|num|n|words?|tokens?|chars?|score|rating|rank|prob")
_DATE = re.compile(r"\d+([-/])\d+\1\d+|\d\d\.\d\d\.\d{4}")
_CLOCK = re.compile(r"(?:0 days )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_SPELLED = re.compile(r"(?:pt)?(?:(\d+)h ?)?(\d+)m ?(\d+(?:[.,]\d*)?)s")
_NUMBER = re.compile(rf"(-?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?) ?(?:{_UNIT})?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_IGNORE = f"If these values are not times within the audio, add --start-column {NONE}."


class Time(NamedTuple):
    value: float
    #: One of `UNITS`, or None where neither the cell nor its column says.
    unit: str | None


class TimeColumns(NamedTuple):
    start: str | None = None
    end: str | None = None
    #: Whether `end` counts from the start, and not from the recording's beginning.
    is_duration: bool = False


def time_columns(
    table: SourceTable, options: ReadOptions, taken: list[str], asks: bool
) -> TimeColumns:
    """`taken` begins with the column of ids.

    Unless it `asks`, the first of several columns is taken: times then only tell ids apart.
    """
    if options.start == NONE:
        return TimeColumns()
    free = [column for column in table.headings if column not in taken]

    def find(kind: str, given: str | None) -> str | None:
        if given:
            return table.column_for(f"--{kind}-column", given)
        found = _candidates(table, kind, free, loosely=asks)
        units = {unit_of(column) for column in found}
        if asks and (len(units) < len(found) or (found[1:] and None in units)):
            raise table.ambiguous(f"each clip's {kind}", found, f"--{kind}-column")
        return min(found, key=lambda column: unit_of(column) == "samples", default=None)

    start = find("start", options.start)
    free = [column for column in free if column != start]
    end = None if options.duration else find("end", options.end)
    if asks and not start:
        start, end = _paired_start(table, free, end, options)
    if asks and not start:
        if end and (options.end or "end" in words_of(table.headings[end])):
            lacking = table.missing(f"start to go with {table.listed([end])}", "--start-column")
            raise InputError(f"{lacking} {_IGNORE}")
        _ask_about_unknown_times(table, free, taken[0])
    duration = None if end or not start else find("duration", options.duration)
    return TimeColumns(start, start and (end or duration), bool(duration))


def _candidates(table: SourceTable, kind: str, free: list[str], loosely: bool) -> list[str]:
    """The columns that are named for a start, an end or a duration. Equal ones count once."""
    usual = [c for c in free if _NAMES[kind].fullmatch(c.replace("_", "")) and _has_times(table, c)]
    others = []
    for column in free if loosely else ():
        words = set(words_of(table.headings[column]))
        kinds = [each for each, own in _AMONG_OTHERS.items() if own & words]
        # Cells with digits that are no times are then refused by their line.
        if kinds == [kind] and _has_times(table, column, readable=kind == "duration"):
            others.append(column)
    # Beside `onset`, `offset` is the end.
    surer = [column for column in usual if kind != "start" or "offset" not in column]
    found = surer or (others or usual if kind == "start" else usual or others)
    return list({tuple(table.sample(column)): column for column in reversed(found)}.values())[::-1]


def _paired_start(
    table: SourceTable, free: list[str], end: str | None, options: ReadOptions
) -> tuple[str | None, str | None]:
    """As in `in,out` and `time,duration`."""
    starts = [c for c in free if _PAIRED.fullmatch(c.replace("_", "")) and _has_times(table, c)]
    if len(starts) != 1:
        return None, end
    if not end and starts[0].startswith("in") and f"out{starts[0][2:]}" in free:
        end = f"out{starts[0][2:]}"
    if end or options.duration or _candidates(table, "duration", free, loosely=True):
        return starts[0], end
    return None, end


def _ask_about_unknown_times(table: SourceTable, free: list[str], ids: str) -> None:
    """A file's rows become captions of one clip, which is wrong if they are about its parts."""
    for pair in pairwise(free):
        words = [word for column in pair for word in words_of(table.headings[column])]
        if any(map(_NO_TIMES.fullmatch, words)):
            continue
        cells = zip(*([*map(cell_text, table.sample(column))] for column in pair), strict=False)
        named = all(_AMONG_OTHERS[kind].intersection(words) for kind in ("start", "end"))
        if named or all(_ascending(*each) for each in cells):
            rows = set(zip(table.texts(ids), *map(table.texts, pair), strict=True))
            files = len({row[0] for row in rows})
            if all(len({(row[0], row[at]) for row in rows}) > files for at in (1, 2)):
                raise InputError(
                    f"{table.name}: the rows of one file differ in {table.listed(pair)}, which "
                    "may say where each caption starts and ends. If so, name them with "
                    f"--start-column NAME --end-column NAME. {_IGNORE}"
                )


def _ascending(first: str, second: str) -> bool:
    one, other = parse_time(first, ""), parse_time(second, "")
    return bool(one and other and 0 <= one.value < other.value)


def _has_times(table: SourceTable, column: str, readable: bool = True) -> bool:
    def is_time(text: str) -> bool:
        if readable:
            return parse_time(text, column) is not None
        return text.strip()[:1].isdigit() and not _DATE.search(text)

    cells = table.sample(column)
    return 2 * sum(is_time(cell_text(cell)) for cell in cells) > len(cells)


@lru_cache(maxsize=256)
def unit_of(column: str) -> str | None:
    name = column.replace("_", "")
    found = next(filter(None, (each.fullmatch(name) for each in (*_NAMES.values(), _PAIRED))), None)
    found = found or next(filter(None, (re.fullmatch(_UNIT, w) for w in column.split("_"))), None)
    return "samples" if "sample" in name else found.lastgroup if found else None


def plain_time(text: str) -> str:
    """One spelling for `0,50` and `0.5`, or `00:00:01.50` and `0:01.5`. Times name a clip."""
    if ":" in text and (time := parse_time(text, "")):
        return f"{round(time.value, 6):.12g}s"
    if _THOUSANDS.fullmatch(text) or not (found := re.fullmatch(r"(\d+)[.,](\d*?)0*", text)):
        return text
    return f"{found[1]}.{found[2]}".removesuffix(".")


def parse_time(text: str, column: str) -> Time | None:
    """From `12.5`, `12,5`, `12500 ms`, `1m12.5s` or `00:00:12.500`. None for anything else."""
    text = text.strip().removeprefix("'").casefold()
    if clock := _CLOCK.fullmatch(text) or _SPELLED.fullmatch(text):
        hours, minutes, seconds = (
            float((part or "0").replace(",", ".")) for part in clock.groups()
        )
        return Time(3600 * hours + 60 * minutes + seconds, "s")
    if _THOUSANDS.fullmatch(text) and (text.count(",") > 1 or unit_of(column) in ("ms", "samples")):
        text = text.replace(",", "")
    number = _NUMBER.fullmatch(text)
    return (
        Time(float(number[1].replace(",", ".")), number.lastgroup or unit_of(column))
        if number
        else None
    )
