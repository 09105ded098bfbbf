"""A pivot or a matrix of p-values as a figure."""

import math

import numpy as np
from matplotlib.collections import PolyCollection

from aac.reports.colours import shade
from aac.reports.figures.drawing import (
    CHARACTER,
    Drawing,
    canvas,
    label,
    place,
    saved,
)
from aac.reports.layout import wording
from aac.reports.layout.table import Table

_ROW = 0.26


def heat_map(table: Table) -> Drawing:
    texts = [[label(text) for text in table.header]]
    texts += [[label(wording.with_symbols(str(cell))) for cell in row] for row in table.rows]
    whole = [row for row in texts if len(row) == len(table.header)]
    widths = [CHARACTER * max(map(len, column)) + 0.1 for column in zip(*whole, strict=True)]
    widths[0] = CHARACTER * max(len(row[0]) for row in texts) + 0.1
    edges, height = np.cumsum([0, *widths]), _ROW * len(texts)
    foot = " ".join([*table.notes, table.legend])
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
