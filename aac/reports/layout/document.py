"""The tables of one test set, in their order."""

from dataclasses import replace
from functools import cached_property

from aac.reports.analysis import Analysis
from aac.reports.bootstrap import Bootstrap
from aac.reports.layout.answer import answer
from aac.reports.layout.comparisons import baseline_table, bootstrap_table, matrix_table, verdict
from aac.reports.layout.differences import forest
from aac.reports.layout.grid import effects_table, pivot_tables
from aac.reports.layout.scores import diversity_table
from aac.reports.layout.search import edge_notes, search_tables
from aac.reports.layout.stages import suggestion
from aac.reports.layout.table import Table
from aac.reports.stats.importance import importances


class Document:
    def __init__(
        self, analysis: Analysis, bootstrap: Bootstrap | None = None, suffix: str = ""
    ) -> None:
        """`suffix` ends the key of each table and figure that a report has once for each block."""
        self.analysis, self.bootstrap, study = analysis, bootstrap, analysis.sweep.study
        self.suffix = suffix
        self.abridged = len(analysis.featured) < len(analysis.names)
        self.answer, self.verdict = answer(analysis), verdict(analysis)
        #: What the user may want to do next.
        self.advice = (edge_notes(analysis, study) if study else []) + suggestion(analysis)
        self.forest = forest(analysis)
        self.diversity = self._keyed(diversity_table(analysis))
        resampled = bootstrap_table(analysis, bootstrap) if bootstrap else None
        self.comparisons = self._keyed(baseline_table(analysis), resampled)
        self.grid = self._keyed(*pivot_tables(analysis), effects_table(analysis))
        self.importances = importances(study) if study else []
        self.search = search_tables(analysis, study, self.importances) if study else []
        self.lead_matrix = self._matrices([analysis.lead])

    @cached_property
    def other_matrices(self) -> list[Table]:
        """Computed on first use: they are slow for a large grid, and the terminal omits them."""
        return self._matrices([m for m in self.analysis.metrics if m != self.analysis.lead])

    def _matrices(self, metrics: list[str]) -> list[Table]:
        analysis = self.analysis
        return self._keyed(*(matrix_table(analysis, m) for m in metrics if analysis.names[1:]))

    def _keyed(self, *tables: Table | None) -> list[Table]:
        return [replace(table, key=table.key + self.suffix) for table in tables if table]
