"""From a sweep's rows to its summaries and tests."""

from dataclasses import dataclass

import numpy as np

from aac.config.errors import InputError, suggest
from aac.metrics.bleu import BLEU_ZERO
from aac.metrics.score import HEADLINE, METRICS
from aac.reports.rows import RunRow, SweepRows
from aac.reports.statistics import Floats, Indices, Summary, Tests, holm, summarise, t_tests


@dataclass(frozen=True)
class Options:
    #: The metric whose matrix is printed, and by which a configuration is chosen on validation.
    metric: str = HEADLINE
    baseline: str | None = None
    test: str = "student"
    correction: str = "holm"


@dataclass(frozen=True)
class Family:
    """Comparisons that are corrected together: configuration `a[i]` against `b[i]`."""

    a: Indices
    b: Indices
    tests: Tests
    p_adjusted: Floats


@dataclass(frozen=True)
class Analysis:
    sweep: SweepRows
    options: Options
    #: Each configuration's rows, in the grid's order. Arrays below follow that order.
    configs: dict[str, list[RunRow]]
    baseline: int
    #: The configuration with the best mean on validation, among those with every seed done.
    chosen: int | None
    #: These three are by metric, on the test split.
    summaries: dict[str, Summary]
    pairs: dict[str, Family]
    against_baseline: dict[str, Family]


def analyse(sweep: SweepRows, options: Options) -> Analysis:
    configs: dict[str, list[RunRow]] = {}
    for row in sweep.rows:
        configs.setdefault(row.config, []).append(row)
    names, named = list(configs), options.baseline or sweep.baseline
    if named not in configs:
        raise InputError(f"{sweep.name} has no configuration '{named}'. {suggest(named, names)}")
    if options.metric not in sweep.metrics:
        hint = suggest(options.metric, sweep.metrics)
        raise InputError(f"{sweep.name} has no metric '{options.metric}'. {hint}")
    baseline = names.index(named)
    seeds = sorted({row.seed for row in sweep.rows})

    def scores(split: str, metric: str) -> Floats:
        table = np.full((len(configs), len(seeds)), np.nan)
        for index, rows in enumerate(configs.values()):
            for row in rows:
                table[index, seeds.index(row.seed)] = getattr(row, split).get(metric, np.nan)
        return table

    def family(metric: str, a: Indices, b: Indices) -> Family:
        zero = BLEU_ZERO if metric.startswith("bleu_") else 0.0
        tests = t_tests(tables[metric], a, b, options.test, zero)
        return Family(a, b, tests, holm(tests.p) if options.correction == "holm" else tests.p)

    tables = {metric: scores("test", metric) for metric in sweep.metrics}
    first, second = np.triu_indices(len(names), k=1)
    others = np.delete(np.arange(len(names)), baseline)
    validation = summarise(scores("val", options.metric))
    complete = validation.n == [len(rows) for rows in configs.values()]
    # A plug-in metric does not say which way is better, and a merged split leaves no "best".
    complete &= options.metric in METRICS and all(r.val or r.state != "done" for r in sweep.rows)
    best = int(np.where(complete, validation.mean, -np.inf).argmax())
    return Analysis(
        sweep=sweep,
        options=options,
        configs=configs,
        baseline=baseline,
        chosen=best if complete.sum() > 1 else None,
        summaries={metric: summarise(table) for metric, table in tables.items()},
        pairs={metric: family(metric, first, second) for metric in tables},
        against_baseline={
            metric: family(metric, others, np.full_like(others, baseline)) for metric in tables
        },
    )
