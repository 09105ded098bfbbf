"""Which clips are cut out of longer recordings, and which files are already cut."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from aac.common.errors import InputError
from aac.data.io.audio import MAX_SECONDS, Segment
from aac.data.io.entries import CaptionEntry
from aac.data.io.table import shortened
from aac.data.io.times import UNITS, Time, parse_time
from aac.data.layouts.manifest import CorpusTable

#: A file that was cut for a clip may be longer than it by this share, and by this much in any case.
_PADDING_SHARE, _PADDING_SECONDS = 0.1, 0.1
_SHORTEST_USUAL = 0.1
#: Times in the right unit reach at least this far into some recording.
_USUAL_REACH = 0.25


class TimedClip(NamedTuple):
    path: Path
    #: The length and sample rate of the whole file.
    seconds: float
    rate: int
    start: Time
    #: None for the recording's end.
    end: Time | None
    is_duration: bool
    video: bool

    def segment(self, unit: str) -> Segment:
        """`unit` applies to times that have no unit of their own."""
        start, end = (
            time.value * (UNITS[time.unit or unit] or 1 / self.rate) if time else math.inf
            for time in (self.start, self.end)
        )
        return Segment(round(start, 6), round(start + end if self.is_duration else end, 6))


def times_of(
    row: CaptionEntry, table: CorpusTable, clip_seconds: float | None
) -> tuple[Time, Time | None, bool] | None:
    """A row's start, its end, and whether that is a duration. None for a whole file."""
    columns = table.content.times
    if (
        not columns.start
        or not (columns.end or clip_seconds)
        or (row.start is None and columns.is_duration)
    ):
        return None

    def read(text: str | None, column: str | None) -> Time | None:
        time = parse_time(text, column) if text and column else None
        if text and time is None and text.casefold() not in ("na", "nan", "null", "none"):
            raise InputError(
                f"{table.path}, {row.place}: {shortened(text)!r} is not a time. Write it as 12.5 "
                "or as 00:00:12.5, or ignore all times with --start-column none."
            )
        return time if time and time.value >= 0 else None

    start, end = read(row.start, columns.start), read(row.end, columns.end)
    if not columns.end:
        return start and (Time(start.value, "s"), Time(clip_seconds or 0, "s"), True)
    return (start or Time(0, "s"), end, columns.is_duration) if start or end else None


def unit_of_times(clips: Sequence[TimedClip], where: Path) -> str:
    """Infer the unit of times that have none, from the lengths of the files."""
    clips = [c for c in clips if c.end and None in (c.start.unit, c.end.unit)]
    reach = {}
    for unit in ("s", "ms", "samples") if clips else ():
        pairs = [(clip, clip.segment(unit)) for clip in clips]
        lengths = [end - start for _, (start, end) in pairs]
        is_cut = (abs(c.seconds - n) <= _padding(n) for c, n in zip(clips, lengths, strict=True))
        if fmean(is_cut) > 0.5 and median(lengths) >= _SHORTEST_USUAL:
            return unit
        fits = fmean(end <= clip.seconds + _PADDING_SECONDS for clip, (_, end) in pairs) > 0.5
        if fits and _SHORTEST_USUAL <= median(lengths) <= MAX_SECONDS:
            reach[unit] = max(end / clip.seconds for clip, (_, end) in pairs)
    if reach.keys() - {"s"} and next(iter(reach.values())) < _USUAL_REACH:
        units = " or in ".join([*reach, "some other unit"][: max(2, len(reach))])
        raise InputError(f"The times in {where} could be in {units}. Say which with --time-unit.")
    return next(iter(reach), "s")


def placed(clips: Sequence[TimedClip], unit: str) -> list[Segment | str | None]:
    """For each clip, return its segment, None if its file is already cut, or an error reason."""
    shared = Counter(clip.path for clip in clips)
    pairs = [(clip, clip.segment(unit)) for clip in clips]
    # Downloaders cut a video at key frames, so each file may be somewhat longer than its clip.
    near = [
        clip.video and shared[clip.path] == 1 and clip.seconds <= 1.5 * (end - start) < math.inf
        for clip, (start, end) in pairs
    ]
    are_cut = 2 * sum(near) > len(near)
    return [
        None if are_cut and is_near else _place(clip, segment, shared[clip.path] > 1)
        for (clip, segment), is_near in zip(pairs, near, strict=True)
    ]


def is_much_longer(clip: TimedClip, unit: str) -> bool:
    """Whether a file that is used whole has more than padding beside its clip."""
    start, end = clip.segment(unit)
    return clip.seconds > end - start + _padding(end - start)


def _place(clip: TimedClip, segment: Segment, shares_file: bool) -> Segment | str | None:
    (start, end), whole = segment, clip.seconds
    if end <= start:
        return f"it ends at {end:g} s, which is not after its start at {start:g} s"
    length = min(end, max(start, whole)) - start if math.isinf(end) else end - start
    lies_inside = start < whole and (math.isinf(end) or end <= whole + _padding(length))
    # A file that was cut for this clip is too short to hold it at a later start.
    is_later = start > 0 and (math.isinf(end) or end <= whole + 0.02) and lies_inside
    if not shares_file and not is_later and whole <= length + _padding(length):
        return None
    # A video may end before the time that a table gives.
    if lies_inside or (clip.video and start + 1 <= whole and whole > 2 * length):
        return segment
    if clip.video and not shares_file and whole <= 2 * length:
        return None
    return (
        f"its part from {start:g} to {end:g} s is not within its file of {whole:.2f} s; if the "
        "times are in another unit, name it with --time-unit"
    )


def _padding(length: float) -> float:
    return max(_PADDING_SECONDS, _PADDING_SHARE * length)
