"""All of a report's tables, in their order."""

from dataclasses import dataclass
from functools import cached_property

from aac.reports.analysis import Analysis
from aac.reports.bootstrap import Bootstrap
from aac.reports.layout.comparisons import baseline_table, bootstrap_table, matrix_table
from aac.reports.layout.effects import effects_table
from aac.reports.layout.pivots import pivot_tables
from aac.reports.layout.scores import diversity_table, main_table
from aac.reports.layout.search import importance_table, trials_table
from aac.reports.layout.table import Table
from aac.reports.layout.verdict import verdict
from aac.reports.stats.importance import Importance, importances


@dataclass(frozen=True)
class Document:
    analysis: Analysis
    bootstrap: Bootstrap | None = None

    @cached_property
    def verdict(self) -> list[str]:
        return verdict(self.analysis)

    @cached_property
    def scores(self) -> list[Table]:
        tables = [main_table(self.analysis), diversity_table(self.analysis)]
        return [table for table in tables if table]

    @cached_property
    def comparisons(self) -> list[Table]:
        resampled = self.bootstrap and bootstrap_table(self.analysis, self.bootstrap)
        return [table for table in (baseline_table(self.analysis), resampled) if table]

    @cached_property
    def grid(self) -> list[Table]:
        return [t for t in (*pivot_tables(self.analysis), effects_table(self.analysis)) if t]

    @cached_property
    def importances(self) -> list[Importance]:
        study = self.analysis.sweep.study
        return importances(study) if study else []

    @cached_property
    def search(self) -> list[Table]:
        if not (study := self.analysis.sweep.study):
            return []
        weighed = importance_table(self.analysis, study, self.importances)
        return [table for table in (trials_table(self.analysis, study), weighed) if table]

    @cached_property
    def lead_matrix(self) -> list[Table]:
        analysis = self.analysis
        return [matrix_table(analysis, analysis.lead)] if len(analysis.names) > 1 else []

    @cached_property
    def other_matrices(self) -> list[Table]:
        analysis = self.analysis
        metrics = [metric for metric in analysis.metrics if metric != analysis.lead]
        return [matrix_table(analysis, metric) for metric in metrics if len(analysis.names) > 1]

    @property
    def abridged(self) -> bool:
        return len(self.analysis.featured) < len(self.analysis.names)

    @cached_property
    def appendix(self) -> list[Table]:
        """The whole main table, where the first one is abridged."""
        return [main_table(self.analysis, whole=True)] if self.abridged else []

    @property
    def printed(self) -> list[Table]:
        """A large grid is read by its axes first. A search comes before what confirms it."""
        rows = [*self.scores, *self.comparisons]
        own = self.grid + rows if self.abridged else rows + self.grid
        return self.search + own + self.lead_matrix

    @property
    def written(self) -> list[Table]:
        return [*self.printed, *self.other_matrices, *self.appendix]
