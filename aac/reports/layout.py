"""The report's tables as plain text cells, before any one format's markup."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from aac.config.errors import listed
from aac.metrics.score import METRICS
from aac.reports.analysis import Analysis
from aac.reports.statistics import ALPHA, TESTS

#: A larger matrix cannot be read; its pairs are in `ttest.csv`.
MAX_MATRIX = 30


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def main_table(analysis: Analysis) -> Table:
    significant = {
        (metric, index)
        for metric, family in analysis.against_baseline.items()
        for index in family.a[family.p_adjusted < ALPHA].tolist()
    }
    rows = []
    for index, (name, runs) in enumerate(
        zip(_names(analysis), analysis.configs.values(), strict=True)
    ):
        done = sum(run.state == "done" for run in runs)
        cells = [name, str(done) if done == len(runs) else f"{done}/{len(runs)}"]
        for metric, (n, mean, std) in analysis.summaries.items():
            text = _mean_std(int(n[index]), float(mean[index]), float(std[index]), done)
            cells.append(text + "*" * ((metric, index) in significant))
        rows.append(cells)
    notes = ["± is the sample standard deviation (n − 1) over seeds."]
    if len(rows) > 1:
        notes.append(
            f"* differs from the baseline at p < {ALPHA:g} (two-sided "
            f"{TESTS[analysis.options.test]}, "
            f"{_correction(analysis, 'these comparisons')})."
        )
    if analysis.chosen is not None:
        notes.append(f"† has the best mean {METRICS[analysis.options.metric]} on validation.")
    title = f"Test scores, mean ± std{_labels(analysis)}"
    return Table(
        title,
        ["configuration", "n", *analysis.sweep.metrics.values()],
        rows,
        notes + _caveats(analysis),
    )


def matrix_table(analysis: Analysis, metric: str) -> Table:
    """Raw p below the diagonal, and adjusted p above it."""
    family, size = analysis.pairs[metric], len(analysis.configs)
    test = TESTS[analysis.options.test]
    title = (
        f"p-values of the two-sided {test} on {analysis.sweep.metrics[metric]}{_labels(analysis)}"
    )
    testable = sum(not math.isnan(p) for p in family.tests.p.tolist())
    untestable = "a test needs two seeds with this score on each side, and some variance"
    if size < 2:
        return Table(title, [], [], ["There is one configuration, so nothing to compare."])
    if not testable:
        return Table(title, [], [], [f"No pair can be tested: {untestable}."])
    if size > MAX_MATRIX:
        return Table(title, [], [], [f"{size} configurations are too many to show: see ttest.csv."])

    cells = [["·"] * size for _ in range(size)]
    for a, b, p, adjusted in zip(
        family.a, family.b, family.tests.p, family.p_adjusted, strict=True
    ):
        cells[b][a] = _p(p)
        cells[a][b] = _p(adjusted) + "*" * bool(adjusted < ALPHA)
    counts = analysis.summaries[metric].n
    rows = [
        [f"[{index + 1}] {name}", str(counts[index]), *cells[index]]
        for index, name in enumerate(analysis.configs)
    ]
    above = _correction(analysis, f"{testable} pair{'s' * (testable > 1)}")
    notes = [f"Below the diagonal: raw p. Above it: p {above}; * marks p < {ALPHA:g} there."]
    if testable < len(family.a):
        notes.append(f"n/t is not testable: {untestable}.")
    return Table(title, ["configuration", "n", *(f"[{i + 1}]" for i in range(size))], rows, notes)


def _names(analysis: Analysis) -> list[str]:
    shared = _shared_labels(analysis)
    names = []
    for index, (name, runs) in enumerate(analysis.configs.items()):
        marks = ["baseline"] * (index == analysis.baseline and len(analysis.configs) > 1)
        marks += [label for label in runs[0].labels if label not in shared]
        bracket = f" ({', '.join(marks)})" if marks else ""
        names.append(name + bracket + " †" * (index == analysis.chosen))
    return names


def _shared_labels(analysis: Analysis) -> list[str]:
    rows = analysis.sweep.rows
    return [label for label in rows[0].labels if all(label in row.labels for row in rows)]


def _labels(analysis: Analysis) -> str:
    """Every label of any row, for the title: a table may be copied out of the report alone."""
    shared = _shared_labels(analysis)
    seen = dict.fromkeys(label for row in analysis.sweep.rows for label in row.labels)
    named = [label if label in shared else f"{label} in some rows" for label in seen]
    return f" ({', '.join(named)})" if named else ""


def _correction(analysis: Analysis, over: str) -> str:
    holm = analysis.options.correction == "holm"
    return f"Holm-adjusted over {over}" if holm else "not adjusted"


def _mean_std(n: int, mean: float, std: float, done: int) -> str:
    if n == 0:
        return "n/a" if done else "–"
    return f"{mean:.3f}" + (f" ± {std:.3f}" if n > 1 else "") + (f" (n={n})" if n < done else "")


def _p(p: float) -> str:
    if math.isnan(p):
        return "n/t"
    # Rounding must not carry a value across the threshold that its star is judged by.
    digits = 4 if round(p, 3) == ALPHA else 3
    return "<0.001" if p < 0.001 else f"{p:.{digits}f}"


def _caveats(analysis: Analysis) -> list[str]:
    rows = analysis.sweep.rows
    done = [row for row in rows if row.state == "done"]
    lacks = Counter(item for row in done for item in row.unavailable.items())
    notes = [f"{METRICS[m]} is n/a in {_runs(n)}: {why}." for (m, why), n in lacks.items()]
    if failed := [f"{row.config} seed {row.seed}" for row in rows if row.state == "failed"]:
        notes.append(f"Failed, and left out: {listed(failed)}. runs.csv has the causes.")
    if pending := sum(row.state == "pending" for row in rows):
        notes.append(f"Not finished, and left out: {_runs(pending)}.")
    if stale := [row for row in done if row.stale]:
        stages = ", ".join(_distinct(stage for row in stale for stage in row.stale))
        notes.append(
            f"Stale: {_runs(len(stale))} came from an older source of aac ({stages}), in "
            f"{listed(_distinct(row.config for row in stale))}. The sweep's --redo runs them again."
        )
    if len(hardware := _distinct(f"{row.device} in {row.precision}" for row in done)) > 1:
        notes.append(f"The runs were trained on unlike hardware: {listed(hardware)}.")
    if any("ptb-unverified" in row.signature for row in done):
        notes.append(
            "Some captions have unusual characters and were tokenized without Java, so scores may "
            "differ slightly from pycocoevalcap's. Install Java and run the sweep again."
        )
    return notes + analysis.sweep.notes


def _runs(count: int) -> str:
    return f"{count} run{'s' * (count != 1)}"


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
