"""The forest plot of the differences from the baseline, as wide as one column of a paper."""

import math

from aac.reports.figures.drawing import SERIES, Drawing, canvas, label, place, saved
from aac.reports.layout import wording
from aac.reports.layout.audience import for_paper
from aac.reports.layout.differences import Forest

_WIDTH, _ROW, _AXIS = 3.5, 0.3, 0.3


def forest_plot(forest: Forest, key: str) -> Drawing:
    height = _ROW * len(forest.rows)
    foot = " ".join(map(for_paper, forest.notes))
    figure, floor = canvas(forest.title, _WIDTH, height + _AXIS, foot)
    axes = place(figure, 0.1, floor + _AXIS, _WIDTH - 0.2, height)
    axes.axvline(0, color="#888888", lw=0.8)
    behind = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    for down, row in enumerate(forest.rows):
        name = label(wording.with_symbols(row.name), 58)
        axes.text(forest.limits[0], down - 0.22, name, fontsize=7, bbox=behind)
        if not math.isnan(row.low):
            axes.plot([row.low, row.high], [down + 0.05] * 2, color=SERIES[0], lw=1.2)
        face = SERIES[0] if row.starred else "white"
        axes.plot(row.gap, down + 0.05, "o", ms=4.5, color=SERIES[0], mfc=face)
    axes.set(xlim=forest.limits, ylim=(len(forest.rows) - 0.6, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.locator_params("x", nbins=5)
    return Drawing(key, forest.title, saved(figure, "pdf"))
