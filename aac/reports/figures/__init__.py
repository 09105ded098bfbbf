"""The report's figures. Importing this loads Matplotlib."""

from dataclasses import replace

from aac.reports.figures.drawing import Drawing, styled
from aac.reports.figures.forest import forest_plot
from aac.reports.figures.search import search_figures
from aac.reports.figures.sweep import heat_map, lambda_plot, learning_curves
from aac.reports.layout.document import Document


def draw(document: Document) -> list[Drawing]:
    maps = [table for table in (*document.grid, *document.lead_matrix) if table.legend]
    with styled():
        found = filter(None, [lambda_plot(document.analysis), learning_curves(document.analysis)])
        plots: list[Drawing | None] = [replace(p, key=p.key + document.suffix) for p in found]
        if document.forest:
            plots.append(forest_plot(document.forest, f"differences{document.suffix}"))
        if study := document.analysis.sweep.study:
            plots += search_figures(document.analysis, study, document.importances)
        return [*map(heat_map, maps), *filter(None, plots)]
