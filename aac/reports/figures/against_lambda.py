"""The lead metric against λ, with each seed's point."""

from typing import Any

from aac.reports.analysis import Analysis
from aac.reports.colours import BASELINE, BASELINE_MARKER, MARKERS, SERIES
from aac.reports.figures.drawing import CHARACTER, Drawing, canvas, label, place, saved
from aac.reports.layout import wording
from aac.reports.layout.caveats import reminder
from aac.reports.layout.grid import grid_axes, margin_of, shortfall, ties
from aac.reports.rows import heading
from aac.reports.sources.columns import is_number
from aac.reports.stats.margins import Average, Margin

_SEED = {"linestyle": "", "fillstyle": "none", "ms": 3.5, "mew": 0.7}


def lambda_plot(analysis: Analysis) -> Drawing | None:
    if (found := _by_lambda(analysis)) is None:
        return None
    metric, factor = analysis.lead, wording.scale(analysis, analysis.lead)
    alone = {
        dict(own)["lambda"]: average
        for own, average in found.apart.items()
        if dict(own).keys() == {"lambda"} and average.n
    }
    levels = sorted({*found.levels[0], *alone}, key=float)
    series = [(value,) for value in found.levels[1]] if len(found.axes) > 1 else [()]
    names = [f"{wording.symbol(found.axes[-1])} = {key[0]}" if key else "" for key in series]
    legend = CHARACTER * max(len(label(name, 40)) for name in names) + 0.7
    title = wording.titled(analysis, f"Test {heading(metric)} against λ", [metric])
    foot = "A hollow point is a seed, and a filled one their mean. Values of λ are evenly spaced."
    if not found.exact:
        over = wording.and_list([wording.symbol(axis) for axis in found.over])
        foot += f" Each averages the same {wording.count(found.settings, 'setting')} of {over}."
        foot = f"{foot} {shortfall(found)}".strip()
    figure, floor = canvas(
        title, 4.6 + legend, 2.9, " ".join([foot, *ties(analysis), *reminder(analysis)])
    )
    axes = place(figure, 0.7, floor + 0.45, 3.8, 2.4)

    def plot(points: dict[str, Average], shift: float, **style: Any) -> Any:
        spots = [levels.index(level) + shift for level in points]
        for spot, average in zip(spots, points.values(), strict=True):
            axes.plot([spot] * len(average.by_seed), average.by_seed * factor, **_SEED, **style)
        means = [average.mean * factor for average in points.values()]
        return axes.plot(spots, means, ms=5, lw=1.2, **style)[0]

    handles = {}
    for level, average in alone.items():
        handles[f"λ = {level}"] = plot({level: average}, 0, color=BASELINE, marker=BASELINE_MARKER)
        axes.axhline(average.mean * factor, color=BASELINE, linestyle=":", lw=0.8)
    for index, (key, name) in enumerate(zip(series, names, strict=True)):
        points = {at: found.cells[(at, *key)] for at in levels if (at, *key) in found.cells}
        shift = 0.08 * (index - (len(series) - 1) / 2)
        handles[name] = plot(points, shift, color=SERIES[index], marker=MARKERS[index])
    axes.set_xticks(range(len(levels)), levels, rotation=45 * (len(levels) > 9))
    axes.set(xlabel="λ", ylabel=label(heading(metric)), xlim=(-0.4, len(levels) - 0.6))
    if len(handles) > 1:
        named = [label(name, 40) for name in handles]
        axes.legend(handles.values(), named, loc="center left", bbox_to_anchor=(1, 0.5))
    return Drawing("lambda", title, saved(figure, "pdf"), saved(figure, "svg"))


def _by_lambda(analysis: Analysis) -> Margin | None:
    """With a line for each value of a second axis, M if it varies, where that can be read."""
    axes = grid_axes(analysis)
    values = {row.axes["lambda"] for row in analysis.sweep.rows if "lambda" in row.axes}
    if "lambda" not in axes or not all(map(is_number, values)):
        return None
    for other in sorted((axis for axis in axes if axis != "lambda"), key=lambda axis: axis != "m"):
        found = margin_of(analysis, "lambda", other)
        if found and len(found.levels[1]) <= len(SERIES):
            return found
    return margin_of(analysis, "lambda")
