"""The report's CSV files, at full precision. An empty cell is a number that does not exist."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from aac.config.fields import show
from aac.reports.analysis import Analysis, Family
from aac.store.files import write_csv

Row = Sequence[object]

_COMPARISON = ("metric", "a", "b", "difference", "p", "p_adjusted")


def write_csv_files(analysis: Analysis, folder: Path) -> None:
    sweep = analysis.sweep
    run_columns = ["config", *sweep.axes, "seed", "state", "run_dir", *sweep.metrics]
    run_columns += [f"val_{metric}" for metric in sweep.metrics]
    run_columns += ["signature", "labels", "baseline", "device", "precision", "stale", "note"]
    _write(folder / "runs.csv", run_columns, _runs(analysis))
    _write(folder / "summary.csv", ("config", "metric", "n", "mean", "std"), _summary(analysis))
    pairs = _comparisons(analysis, analysis.pairs)
    _write(folder / "ttest.csv", _COMPARISON, (row[: len(_COMPARISON)] for row in pairs))
    against = _comparisons(analysis, analysis.against_baseline)
    _write(folder / "baseline.csv", (*_COMPARISON, "ci_low", "ci_high"), against)


def _runs(analysis: Analysis) -> Iterator[Row]:
    baseline = list(analysis.configs)[analysis.baseline]
    for row in analysis.sweep.rows:
        lacks = [f"{metric} n/a: {why}" for metric, why in row.unavailable.items()]
        yield [
            row.config,
            *(show(row.axes[axis]) if axis in row.axes else "" for axis in analysis.sweep.axes),
            *(row.seed, row.state, row.run_dir),
            *(
                scores.get(metric, "")
                for scores in (row.test, row.val)
                for metric in analysis.sweep.metrics
            ),
            *(row.signature, "; ".join(row.labels), show(row.config == baseline)),
            *(row.device, row.precision, "; ".join(row.stale), row.failure or "; ".join(lacks)),
        ]


def _summary(analysis: Analysis) -> Iterator[Row]:
    for index, config in enumerate(analysis.configs):
        for metric, (n, mean, std) in analysis.summaries.items():
            yield [config, metric, int(n[index]), float(mean[index]), float(std[index])]


def _comparisons(analysis: Analysis, families: Mapping[str, Family]) -> Iterator[Row]:
    names = list(analysis.configs)
    for metric, family in families.items():
        difference, p, low, high = family.tests
        columns = (family.a, family.b, difference, p, family.p_adjusted, low, high)
        for a, b, *numbers in zip(*(column.tolist() for column in columns), strict=True):
            yield [metric, names[a], names[b], *numbers]


def _write(path: Path, header: Sequence[str], rows: Iterable[Row]) -> None:
    write_csv(path, header, (list(map(_cell, row)) for row in rows))


def _cell(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula; the apostrophe keeps it text.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if isinstance(value, float) and math.isnan(value) else value
