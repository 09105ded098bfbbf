"""Learning curves of the baseline and the leading configurations."""

import math
from collections.abc import Sequence
from typing import Any

from aac.config.presets import with_preset
from aac.reports.analysis import Analysis
from aac.reports.colours import BASELINE, BASELINE_MARKER, MARKERS, SERIES
from aac.reports.figures.drawing import (
    CHARACTER,
    LINE,
    Drawing,
    canvas,
    label,
    place,
    saved,
)
from aac.reports.layout import wording
from aac.reports.rows import CURVES
from aac.store.results import Epoch


def learning_curves(analysis: Analysis) -> Drawing | None:
    shown = analysis.leading(len(SERIES))
    histories = {
        index: [h for run in analysis.configs[analysis.names[index]] if (h := run.history())]
        for index in shown
    }
    every = [epoch for runs in histories.values() for history in runs for epoch in history]
    panels = {key: text for key, text in CURVES.items() if any(key in epoch for epoch in every)}
    if not panels:
        return None
    cells = wording.name_cells(analysis, shown)
    names = {
        i: label(wording.with_symbols(cell.text)) for i, cell in zip(shown, cells, strict=True)
    }
    title = wording.titled(analysis, "Learning curves")
    foot = "A thin line is a seed, and a thick one their mean over the epochs that all have."
    if len(shown) < len(analysis.names):
        foot += f" These are {len(shown)} of {len(analysis.names):,} configurations"
        foot += ": the baseline and the best on validation." if analysis.ranking else "."
    if "caption_loss" in panels and any(_is_dual(analysis, index) for index in shown):
        foot += " The dual fusion's loss, unless renormalised, is the sum of its two decoders'."
    longest = max(map(len, names.values()))
    columns = max(1, min(3, int(7 / (CHARACTER * longest + 0.6))))
    legend = LINE * 1.1 * math.ceil(len(shown) / columns) + 0.15
    figure, floor = canvas(title, 7, 2.6 + legend, foot)
    styles = iter(zip(SERIES, MARKERS, strict=True))
    looks = {
        i: (BASELINE, BASELINE_MARKER) if i == analysis.baseline else next(styles) for i in shown
    }
    handles = {}
    for number, (key, text) in enumerate(panels.items()):
        axes = place(figure, 0.65 + 3.5 * number, floor + legend + 0.42, 2.75, 2.1)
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
    return Drawing("learning-curves", title, saved(figure, "pdf"), saved(figure, "svg"))


def _is_dual(analysis: Analysis, index: int) -> bool:
    axes = analysis.configs[analysis.names[index]][0].axes
    return axes.get("fusion", with_preset(axes).get("fusion.name")) == "dual"


def _curves(axes: Any, runs: Sequence[Sequence[Epoch]], key: str, colour: str, marker: str) -> Any:
    seeds = [values for history in runs if (values := [e[key] for e in history if key in e])]
    if not seeds:
        return None
    for values in seeds:
        axes.plot(range(1, len(values) + 1), values, color=colour, lw=0.5, alpha=0.35)
    mean = [sum(epoch) / len(seeds) for epoch in zip(*seeds, strict=False)]
    every = max(1, len(mean) // 6)
    style = {"color": colour, "marker": marker, "markevery": every, "ms": 4, "lw": 1.3, "zorder": 3}
    return axes.plot(range(1, len(mean) + 1), mean, **style)[0]
