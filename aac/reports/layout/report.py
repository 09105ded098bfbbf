"""A whole report: one main table for all its test sets, and the other tables of each."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from aac.reports.analysis import MOST_ROWS, Analysis
from aac.reports.bootstrap import Bootstrap
from aac.reports.clip_comparison import clip_comparisons
from aac.reports.layout.blocks import Part
from aac.reports.layout.costs import efficiency_parts
from aac.reports.layout.document import Document
from aac.reports.layout.methods import methods
from aac.reports.layout.scores import main_table
from aac.reports.layout.table import Table
from aac.reports.layout.wording import labels_of_blocks

_LONGEST_SUFFIX = 40


class Report:
    """A table is given as its parts, one for each block that it has. `stacked` joins them."""

    def __init__(self, analyses: Sequence[Analysis], resampled: Sequence[Bootstrap] = ()) -> None:
        self.analyses, self.resampled = analyses, resampled
        self.name, self.setup = analyses[0].sweep.name, analyses[0].sweep.setup
        self.documents = [
            Document(analysis, resampled[index] if resampled else None, suffix)
            for index, (analysis, suffix) in enumerate(
                zip(analyses, _suffixes(analyses), strict=True)
            )
        ]
        #: A large grid on one test set shows its axes before its rows.
        self.grid_first = len(analyses) == 1 and len(analyses[0].names) > MOST_ROWS
        self.main = self._main(whole=False)
        #: Such as `tiny size`. They are given once, and not in each title.
        self.labels = labels_of_blocks(analyses)
        self.answer = self._by_block(lambda each: [" ".join(each.answer)])
        self.advice = self._by_block(lambda each: each.advice)
        self.verdict = self._by_block(lambda each: each.verdict)
        self.efficiency, self.methods = efficiency_parts(analyses), methods(analyses)
        self.clips = [found for analysis in analyses for found in clip_comparisons(analysis)]

    @cached_property
    def appendix(self) -> list[Part]:
        """The whole main table, if the first one is abridged."""
        return self._main(whole=True) if any(each.abridged for each in self.documents) else []

    @property
    def printed(self) -> list[list[Part]]:
        first = self.documents[0]
        tables = [*_parts(first, first.search + (first.grid if self.grid_first else [])), self.main]
        for each in self.documents:
            grid = [] if self.grid_first else each.grid
            tables += _parts(each, each.diversity + each.comparisons + grid + each.lead_matrix)
        return tables + ([self.efficiency] if self.efficiency else [])

    @property
    def written(self) -> list[list[Part]]:
        matrices = [table for each in self.documents for table in _parts(each, each.other_matrices)]
        return [*self.printed, *matrices, *filter(None, [self.appendix])]

    def _by_block(self, lines_of: Callable[[Document], Sequence[str]]) -> list[str]:
        return [
            f"{each.analysis.sweep.test_set}: {line}" if each.suffix else line
            for each in self.documents
            for line in lines_of(each)
        ]

    def _main(self, whole: bool) -> list[Part]:
        return [Part(each, main_table(each, whole, self.analyses)) for each in self.analyses]


def _parts(document: Document, tables: Iterable[Table]) -> list[list[Part]]:
    return [[Part(document.analysis, table)] for table in tables]


def _suffixes(analyses: Sequence[Analysis]) -> list[str]:
    """They differ as LaTeX labels, and as file names on a disk that ignores case."""
    if not analyses[0].sweep.is_block:
        return [""]
    suffixes: list[str] = []
    for number, analysis in enumerate(analyses, start=1):
        words = re.findall("[a-z0-9]+", analysis.sweep.test_set.lower())
        suffix = "-" + ("-".join(words)[:_LONGEST_SUFFIX].rstrip("-") or str(number))
        while suffix in suffixes:
            suffix += f"-{number}"
        suffixes.append(suffix)
    return suffixes
