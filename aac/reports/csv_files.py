"""The report's CSV files, at full precision. An empty cell is a number that does not exist."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from aac.common.files import replacing
from aac.config.fields import show
from aac.metrics.names import USUAL
from aac.reports.analysis import Analysis
from aac.reports.bootstrap import Bootstrap
from aac.reports.clip_comparison import ClipComparison, clip_rows
from aac.reports.layout.stages import stop_of
from aac.reports.rows import SweepRows
from aac.reports.sources.columns import ABOUT, ABOUT_IF_SET, TEST_SET, TRAILING, escaped
from aac.reports.stats.t_tests import Floats
from aac.store.results import COSTS
from aac.store.study import SearchTrial, Study

FILES = ("runs.csv", "summary.csv", "ttest.csv", "baseline.csv")
TRIALS, ENSEMBLES, CLIPS = "search.csv", "ensembles.csv", "clips.csv"
_COMPARISON = ("metric", "a", "b", "difference", "p", "p_adjusted")
# About a gigabyte.
_MOST_PAIRS = 6_000_000
_PAIRS_AT_ONCE = 20_000


def write_csv_files(
    analyses: Sequence[Analysis], folder: Path, resampled: Sequence[Bootstrap] = ()
) -> None:
    """There is one of `analyses` for each block, and one of `resampled` if there is any."""
    runs, summary, ttest, baseline = (folder / name for name in FILES)
    _write(runs, runs_table([each.sweep for each in analyses]))
    _write(summary, pd.concat(map(_summary, analyses)))
    _write_pairs(ttest, analyses)
    blocks = zip_longest(analyses, resampled)
    _write(baseline, pd.concat(_against(a, m, found) for a, found in blocks for m in a.metrics))
    if study := analyses[0].sweep.study:
        _write(folder / TRIALS, _trials(study))
    if ensembles := [row for each in analyses for row in _ensembles(each)]:
        _write(folder / ENSEMBLES, pd.DataFrame(ensembles))


def write_clips(comparisons: Sequence[ClipComparison], folder: Path) -> None:
    if rows := [row for each in comparisons for row in clip_rows(each)]:
        table = pd.DataFrame(rows)
        _write(folder / CLIPS, table[[*table.columns.drop(TEST_SET), TEST_SET]])


def metrics_of_pairs(analyses: Sequence[Analysis]) -> list[list[str]]:
    """Each block's in `ttest.csv`: all, unless that is unasked for and would fill a disk."""
    lines = sum(math.comb(len(each.names), 2) * len(each.metrics) for each in analyses)
    too_many = lines > _MOST_PAIRS and not analyses[0].options.metrics
    return [[each.lead] if too_many else each.metrics for each in analyses]


def runs_table(sweeps: Sequence[SweepRows]) -> pd.DataFrame:
    """`runs.csv`, from each block. Only the scores are numbers."""
    axes = list(dict.fromkeys(axis for sweep in sweeps for axis in sweep.axes))
    usual = USUAL if all(sweep.reported_scores.empty for sweep in sweeps) else ()
    metrics = list(dict.fromkeys([*usual, *(m for sweep in sweeps for m in sweep.metrics)]))
    return pd.concat((_runs(sweep, axes, metrics) for sweep in sweeps), ignore_index=True)


def _runs(sweep: SweepRows, axes: list[str], metrics: list[str]) -> pd.DataFrame:
    about = {key: getattr(sweep, key) for key in ABOUT}
    about["published"] = list(map(asdict, sweep.published))
    about |= {key: getattr(sweep, key) for key in ABOUT_IF_SET if getattr(sweep, key)}
    about |= {"staging": asdict(sweep.staging)} if sweep.staging else {}
    leading, trailing = [], []
    for index, row in enumerate(sweep.rows):
        lacks = [f"{metric} n/a: {why}" for metric, why in row.unavailable.items()]
        facts = {
            "signature": row.signature,
            "val_signature": row.val_signature,
            "labels": "; ".join(row.labels),
            "baseline": show(row.config == sweep.baseline),
            "device": row.device,
            "precision": row.precision,
            "code": "; ".join(f"{part}={version}" for part, version in row.code.items()),
            "stale": "; ".join(row.stale),
            **{name: show(row.cost[name]) if name in row.cost else "" for name in COSTS},
            "note": row.failure or "; ".join(lacks),
            "about": "" if index else json.dumps(about),
            "parent_runs": "; ".join(f"{run}={show(t)}" for run, t in row.parent_runs.items()),
            TEST_SET: sweep.test_set,
        }
        values = [row.axes.get(axis, "") for axis in axes]
        leading.append([row.config, *values, str(row.seed), row.state, row.run_dir])
        trailing.append(facts)
    # Only test scores go without their split's name, so that no others are read back as such.
    prefixes = (
        {"test": "", "val": "val_"} if sweep.split == "test" else {sweep.split: f"{sweep.split}_"}
    )
    parts = [
        pd.DataFrame(leading, columns=["config", *axes, "seed", "state", "run_dir"]),
        *(
            sweep.scores(split).reindex(columns=metrics).add_prefix(p)
            for split, p in prefixes.items()
        ),
        pd.DataFrame(trailing, columns=TRAILING),
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _ensembles(analysis: Analysis) -> Iterator[dict[str, object]]:
    """They are kept out of `runs.csv`, where a reader would take each for one more seed."""
    sweep = analysis.sweep
    for each in sweep.ensembles:
        runs = analysis.configs[each.config]
        yield {
            "config": each.config,
            "seeds": " ".join(str(run.seed) for run in runs),
            "state": each.state,
            **{metric: each.test.get(metric) for metric in sweep.metrics},
            **{f"val_{metric}": each.val.get(metric) for metric in sweep.metrics},
            "signature": each.signature,
            "run_dirs": " ".join(run.run_dir for run in runs),
            TEST_SET: sweep.test_set,
        }


def _trials(study: Study) -> pd.DataFrame:
    """Each rung has its own score column, so that no column mixes training lengths."""
    keys, metric = list(study.terms.space), study.terms.metric
    rungs = range(max((len(trial.rungs) for trial in study.trials), default=0))
    header = ["trial", "config", *keys, "seed", "state", "finalist", "epochs", "planned_epochs"]
    header += [f"rung{rung + 1}_{part}" for rung in rungs for part in ("epoch", metric)]

    def row(trial: SearchTrial) -> list[object]:
        reached = [(e, trial.scores[e - 1]) for e in trial.rungs[: trial.level]]
        return [
            *(trial.number, trial.name),
            *(show(trial.settings[key]) if key in trial.settings else "" for key in keys),
            *(study.terms.seed, study.state(trial), show(trial.number in study.finalists)),
            *(len(trial.scores), trial.rungs[-1]),
            *(cell for pair in reached + [("", "")] * (len(rungs) - trial.level) for cell in pair),
            *(trial.step(Path()).folder.as_posix(), trial.failure.partition("\n")[0]),
        ]

    return pd.DataFrame(map(row, study.trials), columns=[*header, "run_dir", "note"])


def _summary(analysis: Analysis) -> pd.DataFrame:
    by_metric = (
        pd.DataFrame({"config": list(analysis.configs), "metric": metric, **summary._asdict()})
        for metric, summary in analysis.summaries.items()
    )
    return pd.concat(by_metric).sort_index(kind="stable").assign(test_set=analysis.sweep.test_set)


def _against(analysis: Analysis, metric: str, resampled: Bootstrap | None) -> pd.DataFrame:
    names, power = list(analysis.configs), analysis.power(metric)
    pair = metric, [names[index] for index in analysis.others], names[analysis.baseline]
    columns = zip(_COMPARISON, (*pair, *analysis.against_baseline[metric].columns), strict=True)
    table = pd.DataFrame(dict(columns)).assign(
        ci_low=power.low,
        ci_high=power.high,
        detectable=power.detectable,
        seeds_needed=[int(seeds) if seeds < 1e12 else "" for seeds in power.seeds_needed],
    )
    if analysis.sweep.staging:
        table = table.assign(
            n=analysis.summaries[metric].n[analysis.others],
            stopped=[stop_of(analysis, index) for index in analysis.others.tolist()],
            threshold=power.alpha,
        )
    if resampled:
        low, high = resampled.intervals.get(metric, (np.nan, np.nan))
        table = table.assign(bootstrap_low=low, bootstrap_high=high)
    return table.assign(test_set=analysis.sweep.test_set)


def _write_pairs(path: Path, analyses: Sequence[Analysis]) -> None:
    """A large grid has millions of pairs, which pandas would take over a minute to write."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(",".join([*_COMPARISON, TEST_SET]).encode() + b"\n")
        for analysis, metrics in zip(analyses, metrics_of_pairs(analyses), strict=True):
            file.writelines(part for metric in metrics for part in _pairs(analysis, metric))


def _pairs(analysis: Analysis, metric: str) -> Iterator[bytes]:
    """Many lines at a time."""
    names = np.array([_field(name) for name in analysis.configs], dtype=object)
    a, b = analysis.pair_indices
    first, last = _field(metric), b"," + _field(analysis.sweep.test_set)[:-1] + b"\n"
    for start in range(0, len(a), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        numbers = np.column_stack([column[part] for column in analysis.pairs(metric).columns])
        pieces = [last + first] * (4 * len(numbers))
        pieces[0] = first
        pieces[1::4], pieces[2::4] = names[a[part]].tolist(), names[b[part]].tolist()
        pieces[3::4] = _lines(numbers)
        yield b"".join(pieces)
        yield last


def _lines(numbers: Floats) -> list[bytes]:
    """Each row's cells. orjson writes the same digits as `repr`, ten times as fast."""
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(b"null", b"").split(b"],[")


def _field(text: str) -> bytes:
    """A cell and the comma after it."""
    line = io.StringIO()
    csv.writer(line).writerow([escaped(text), ""])
    return line.getvalue().removesuffix("\r\n").encode()


def _write(path: Path, table: pd.DataFrame) -> None:
    table = table.map(lambda cell: escaped(cell) if isinstance(cell, str) else cell)
    with replacing(path) as temporary:
        table.rename(columns=escaped).to_csv(temporary, index=False, lineterminator="\n")
