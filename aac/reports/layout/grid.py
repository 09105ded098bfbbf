"""A sweep as a grid: its axes, the lead metric's averages along them, and notes on those."""

import math
from collections.abc import Mapping

from aac.reports.analysis import Analysis
from aac.reports.layout.wording import count, first_names, symbol
from aac.reports.sources.selection import SWEEP
from aac.reports.stats.margins import Margin, followers, margin, varying

#: An axis with more values gets no table.
MOST_LEVELS = 40
_MOST_NAMED = 4


def grid_axes(analysis: Analysis) -> list[str]:
    """The axes that vary. Joined sweeps have no one grid, and unlike clips are not averaged."""
    if analysis.sweep.searched:  # an average over winners says nothing of an axis
        return []
    points, axes = grid_points(analysis), analysis.sweep.axes
    # In another code's file, two configurations may differ in something that has no column.
    told_apart = len({frozenset(point.items()) for point in points}) == len(points)
    alike = analysis.comparable(analysis.lead).all()
    return varying(points, axes) if told_apart and alike and SWEEP not in axes else []


def margin_of(analysis: Analysis, *axes: str) -> Margin | None:
    found = margin(grid_points(analysis), analysis.scores[analysis.lead], axes)
    return found if found and any(not math.isnan(c.mean) for c in found.cells.values()) else None


def shortfall(found: Margin) -> str:
    """What an average is of, where that is less than the grid has."""
    if found.settings >= found.offered:
        return ""
    kept = [
        ",".join(f"{axis}={value}" for axis in found.over if (value := dict(setting).get(axis)))
        for setting in found.common
    ]
    return (
        f"Only {found.settings:,} of the {count(found.offered, 'setting')} can be averaged "
        f"({first_names(kept, _MOST_NAMED)}), as some cell lacks the others."
    )


def ties(analysis: Analysis) -> list[str]:
    return [
        f"{symbol(axis)} changes with {symbol(leader)}, so a difference may be that of either."
        for axis, leader in _followers(analysis).items()
    ]


def grid_points(analysis: Analysis) -> list[Mapping[str, str]]:
    """Each configuration's axes, without those whose value another one fixes."""
    tied = _followers(analysis)
    return [
        {axis: value for axis, value in runs[0].axes.items() if axis not in tied}
        for runs in analysis.configs.values()
    ]


def _followers(analysis: Analysis) -> dict[str, str]:
    points = [runs[0].axes for runs in analysis.configs.values()]
    return followers(points, varying(points, analysis.sweep.axes))
