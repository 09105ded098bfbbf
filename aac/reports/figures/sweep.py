"""A sweep's figures: heat maps, the lead metric against λ, and learning curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from aac.common.errors import and_list, count
from aac.config.presets import with_preset
from aac.reports.analysis import Analysis
from aac.reports.figures.drawing import (
    BASELINE,
    BASELINE_MARKER,
    CHARACTER,
    LINE,
    MARKERS,
    SERIES,
    Drawing,
    canvas,
    drawn,
    label,
    place,
    saved,
    shade,
)
from aac.reports.layout import wording
from aac.reports.layout.audience import for_paper
from aac.reports.layout.caveats import reminder
from aac.reports.layout.grid import confounding_notes, coverage_note, grid_axes, margin_of
from aac.reports.layout.table import Table
from aac.reports.rows import CURVES, heading
from aac.reports.sources.columns import is_number
from aac.reports.stats.margins import Average, Margin
from aac.store.results import Epoch

_ROW = 0.26
_SEED = {"linestyle": "", "fillstyle": "none", "ms": 3.5, "mew": 0.7}


def heat_map(table: Table) -> Drawing:
    texts = [[label(text) for text in table.header]]
    texts += [[label(wording.with_symbols(str(cell))) for cell in row] for row in table.rows]
    whole = [row for row in texts if len(row) == len(table.header)]
    widths = [CHARACTER * max(map(len, column)) + 0.1 for column in zip(*whole, strict=True)]
    widths[0] = CHARACTER * max(len(row[0]) for row in texts) + 0.1
    edges, height = np.cumsum([0, *widths]), _ROW * len(texts)
    foot = " ".join([*table.for_paper().notes, table.legend])
    figure, floor = canvas(table.title, max(edges[-1] + 0.1, 4.5), height, foot)
    axes = place(figure, 0.05, floor, edges[-1], height)
    axes.set(xlim=(0, edges[-1]), ylim=(len(texts), 0))
    axes.set_axis_off()
    boxes, fills = [], []
    for down, row in enumerate(texts):
        for across, text in enumerate(row):
            left, right = edges[across], edges[-1 if across == len(row) - 1 else across + 1]
            heat, ink = table.rows[down - 1][across].heat if down else math.nan, "#000000"
            if not math.isnan(heat):
                fill, ink = shade(heat)
                boxes.append([(left, down), (right, down), (right, down + 1), (left, down + 1)])
                fills.append(fill)
            spot, side = ((left + right) / 2, "center") if across else (0, "left")
            axes.text(spot, down + 0.65, text, ha=side, color=ink, fontsize=7.5)
    axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="white"))
    return Drawing(table.key, table.title, saved(figure, "pdf"))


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
    title = wording.titled(
        analysis, f"{wording.split_name(analysis)} {heading(metric)} against λ", [metric]
    )
    foot = "A hollow point is a seed, and a filled one their mean. Values of λ are evenly spaced."
    if not found.exact:
        over = and_list([wording.symbol(axis) for axis in found.over])
        foot += f" Each averages the same {count(found.settings, 'setting')} of {over}."
        foot = f"{foot} {coverage_note(found)}".strip()
    foot = " ".join([foot, *confounding_notes(analysis), *map(for_paper, reminder(analysis))])
    figure, floor = canvas(title, 4.6 + legend, 2.9, foot)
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
    axes.set_xticks(range(len(levels)), levels, rotation=45 if len(levels) > 9 else 0)
    axes.set(xlabel="λ", ylabel=label(heading(metric)), xlim=(-0.4, len(levels) - 0.6))
    if len(handles) > 1:
        named = [label(name, 40) for name in handles]
        axes.legend(handles.values(), named, loc="center left", bbox_to_anchor=(1, 0.5))
    return drawn("lambda", title, figure)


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


def learning_curves(analysis: Analysis) -> Drawing | None:
    # A row of another corpus was validated on that one, and is drawn in its block.
    shown = [index for index in analysis.leading(len(SERIES)) if analysis.own_corpus[index]]
    histories = {i: [h for run in analysis.runs[i] if (h := run.history())] for i in shown}
    every = [epoch for runs in histories.values() for history in runs for epoch in history]
    panels = {key: text for key, text in CURVES.items() if any(key in epoch for epoch in every)}
    if not panels:
        return None
    cells = wording.name_cells(analysis, shown)
    names = {int(cell.value): label(wording.with_symbols(cell.text)) for cell in cells}
    title = wording.titled(analysis, "Learning curves")
    foot = "A thin line is a seed, and a thick one their mean over the epochs that all have."
    if len(shown) < (total := int(analysis.own_corpus.sum())):
        foot += f" These are {len(shown)} of {total:,} configurations"
        foot += ": the baseline and the best on validation." if analysis.ranking else "."
    if total < len(analysis.names):
        foot += " Rows that validate on another corpus are drawn with that one."
    if "caption_loss" in panels and any(_is_dual(analysis, index) for index in shown):
        foot += " The dual fusion's loss, unless renormalised, is the sum of its two decoders'."
    if "val_loss" in panels:
        foot += " The validation loss has no label smoothing, and depends on the tokenizer."
    longest = max(map(len, names.values()))
    columns = max(1, min(3, int(7 / (CHARACTER * longest + 0.6))))
    legend = LINE * 1.1 * math.ceil(len(shown) / columns) + 0.15
    figure, floor = canvas(title, 7, 2.6 + legend, foot)
    styles = iter(zip(SERIES, MARKERS, strict=True))
    looks = {
        i: (BASELINE, BASELINE_MARKER) if i == analysis.baseline else next(styles) for i in shown
    }
    handles, pitch = {}, 7 / max(2, len(panels))
    for number, (key, text) in enumerate(panels.items()):
        axes = place(figure, 0.65 + pitch * number, floor + legend + 0.42, pitch - 0.75, 2.1)
        for index, runs in histories.items():
            if line := _curves(axes, runs, key, *looks[index]):
                handles[index] = line
        axes.set(xlabel="epoch", ylabel=text)
        axes.locator_params("x", integer=True)
    spot = 0, floor / figure.get_size_inches()[1]
    named = [names[index] for index in handles]
    figure.legend(
        list(handles.values()), named, loc="lower left", bbox_to_anchor=spot, ncols=columns
    )
    return drawn("learning-curves", title, figure)


def _is_dual(analysis: Analysis, index: int) -> bool:
    axes = analysis.runs[index][0].axes
    return axes.get("fusion", with_preset(axes).get("fusion.name")) == "dual"


def _curves(axes: Any, runs: Sequence[Sequence[Epoch]], key: str, colour: str, marker: str) -> Any:
    logged = (history for history in runs if any(key in epoch for epoch in history))
    seeds = [[epoch.get(key, math.nan) for epoch in history] for history in logged]
    if not seeds:
        return None
    for values in seeds:
        axes.plot(range(1, len(values) + 1), values, color=colour, lw=0.5, alpha=0.35)
    mean = [sum(epoch) / len(seeds) for epoch in zip(*seeds, strict=False)]
    every = max(1, len(mean) // 6)
    style = {"color": colour, "marker": marker, "markevery": every, "ms": 4, "lw": 1.3, "zorder": 3}
    return axes.plot(range(1, len(mean) + 1), mean, **style)[0]
