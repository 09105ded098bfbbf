"""Read `runs.csv`, a tracker's export, or any other table of configurations, seeds and scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from aac.common.errors import InputError, count, listed
from aac.common.files import digest
from aac.data.io.table import SourceTable, WrongTable, column_name, shortened
from aac.data.io.table_files import read_table
from aac.reports.rows import SPLITS, RunRow, SweepRows
from aac.reports.sources.columns import ABOUT_IF_SET, TEST_SET, score_named, split_in
from aac.reports.sources.results import exports
from aac.reports.sources.results.about import read_about
from aac.reports.sources.results.axes import axis_columns, with_axes_from_names
from aac.reports.sources.results.checks import check_runs, check_scales, one_spelling
from aac.reports.sources.results.configurations import (
    FLAG,
    NAMES,
    RunFacts,
    axis_value,
    find_configurations,
    is_record,
)
from aac.reports.sources.results.division import Division, divide
from aac.reports.sources.results.entries import Entry, RowReader, with_absent_seeds
from aac.reports.sources.results.scores import find_scores
from aac.reports.sources.results.sheet import RUN_NAMES, Column, Sheet, text_of

_SEED = re.compile(r"(.*_)?seeds?|seed_(everything|value|id)|random_state")
_ABSENT_SEEDS = (
    "A seed without a row counts as unfinished; if a configuration has only the first few seeds on "
    "purpose, add a column state with done in every row."
)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the flags say of a results file."""

    config: Sequence[str] = ()
    seed: str | None = None
    split: str | None = None
    dataset: str | None = None
    #: The names from `--metric` and `--metrics`.
    metrics: Sequence[str] = ()
    baseline: str | None = None
    #: Whether names that differ only in case are the `same` or `different`.
    name_case: str | None = None


class Results(NamedTuple):
    #: The blocks of each report. Other code's file has a report for each dataset, and an export of
    #: our own store one for each sweep.
    parts: dict[str, list[SweepRows]]
    #: The metric that each of `Choices.metrics` stands for, where that is another name.
    metrics: dict[str, str]
    #: One line on the columns that were used.
    summary: str


def read_results(path: Path, choices: Choices) -> Results:
    sheet, plan = Sheet(_table(path, choices)), digest(str(path))[:8]
    if not sheet.rows:
        raise InputError(f"{path} has no rows. Add one for each configuration and seed.")
    named = [*choices.config, choices.seed, choices.split, choices.dataset]
    by_columns = any(named) or any(map(_names_split, choices.metrics))
    if not by_columns and (sweeps := exports.mirrored_sweeps(sheet)):
        parts = {own[0].name: [replace(block, plan=plan) for block in own] for own in sweeps}
        return Results(parts, {}, f"Read from {path.name}: {exports.mirror_note(sheet, sweeps)}.")
    file = _File(path, sheet, choices)
    blocks = {name: replace(file.report(name), plan=plan) for name in file.by_dataset}
    if file.has_blocks:
        parts = {"": list(blocks.values())}
    else:
        parts = {name: [block] for name, block in blocks.items()}
    return Results(parts, file.scores.asked, file.summary())


def _names_split(metric: str) -> bool:
    return bool(split_in(metric)[0] and score_named(metric))


def _table(path: Path, choices: Choices) -> SourceTable:
    seed = column_name(choices.seed or "")
    given = {column_name(name) for name in (*choices.config, *choices.metrics)}

    def is_header(names: Sequence[str]) -> bool:
        seeds = {name for name in names if name and (name == seed or _SEED.fullmatch(name))}
        others = set(names) - seeds
        return {"config", "summary"} <= others or bool(
            seeds and (others & {"config", *given} or any(map(score_named, others)))
        )

    def may_be_header(names: Sequence[str]) -> bool:
        return any(name in ("seed", *NAMES, *given) or score_named(name) for name in names)

    try:
        return read_table(path, is_header, twins=True)
    except WrongTable:  # a header that lacks a column gets the error that lists the others
        return read_table(path, may_be_header, twins=True)


def _seed_column(sheet: Sheet, given: str | None) -> Column:
    if given:
        return sheet.chosen("--seed-column", given)
    found = [c for c in sheet.columns if _SEED.fullmatch(c.name) and any(sheet.cells(c))]
    if not found:
        raise sheet.table.missing("column for the seed", "--seed-column")
    return sheet.only([c for c in found if c.name == "seed"] or found, "the seed", "--seed-column")


class _File:
    """A results file, once each of its columns has been given its role."""

    def __init__(self, path: Path, sheet: Sheet, choices: Choices) -> None:
        self._path, self._sheet, self._choices = path, sheet, choices
        self._about = about = read_about(sheet, sheet.rows)
        self._seed = seed = _seed_column(sheet, choices.seed)
        every = len(sheet.rows)
        if sheet.exported:
            sheet.rows = exports.seeded_runs(sheet, seed)
        if not sheet.rows:
            raise InputError(f"{path} has only parent runs, search trials or runs without a seed.")
        self._left_out, self._ours = every - len(sheet.rows), exports.is_ours(sheet)
        self.scores = find_scores(sheet, about.get("extra_metrics", []), choices.metrics)
        self._reader = RowReader(sheet, self.scores, seed)
        given = [sheet.chosen(FLAG, name) for name in dict.fromkeys(choices.config)]
        if not given and (self._ours or not sheet.exported) and sheet.named("config"):
            given = [sheet.only(sheet.named("config"), "the configuration", FLAG)]
        declared = [column for axis in about.get("axes", []) for column in sheet.matching(axis)]
        dataset = choices.dataset
        if self._ours and len(set(sheet.cells(sheet.fact("experiment_id")))) > 1:
            dataset = dataset or "experiment_id"  # sweeps give different settings the same name
        # A plug-in metric may have that name in a file of the first release.
        own = [c for c in sheet.named(TEST_SET) if about and c not in self.scores.columns]
        #: Whether it is our `runs.csv`, whose test sets are the blocks of one report.
        self.has_blocks = bool(own) and not (dataset or choices.split)
        if self.has_blocks:  # a corpus may be called `clotho_val`, which names no split here
            division = Division(own[0], None, sheet.cells(own[0]), [""] * len(sheet.rows))
        else:
            division = divide(sheet, self.scores, [seed, *given, *declared], dataset, choices.split)
        if self._ours and not choices.dataset:
            division = division._replace(datasets=exports.with_corpora(sheet, division.datasets))
        self._division = division
        case = choices.name_case or ("different" if about else None)
        datasets = one_spelling(sheet, division.datasets, case)
        entries = list(map(self._reader.entry, sheet.rows, division.splits))
        runs = [
            RunFacts(dataset, entry.split, entry.seed, entry.state == "done")
            for dataset, entry in zip(datasets, entries, strict=True)
        ]
        self._dividing = [*filter(None, [division.dataset_column, division.split_column])]
        taken = [seed, *self._dividing, *self.scores.columns]
        self._configs = find_configurations(sheet, given, taken, runs)
        #: By dataset, and then by configuration and seed: the rows of one run.
        self.by_dataset: dict[str, dict[tuple[str, int], list[Entry]]] = {}
        names = one_spelling(sheet, self._configs.names, case)
        for dataset, name, entry in zip(datasets, names, entries, strict=True):
            if not name:
                heading = shortened(self._configs.columns[0].heading)
                raise sheet.error(entry.row, f"{heading} is empty. Name it in every row.")
            self.by_dataset.setdefault(dataset, {}).setdefault((name, entry.seed), []).append(entry)

    def summary(self) -> str:
        roles: dict[str, Sequence[Column | None]] = {
            "configuration": self._configs.columns,
            "seed": [self._seed],
            "dataset": [self._division.dataset_column],
            "split": [self._division.split_column],
            "state": [self._reader.state],
            "scores": list(self.scores.columns),
        }
        used = [
            f"{role} from {self._sheet.table.listed(column.key for column in columns if column)}"
            for role, columns in roles.items()
            if any(columns)
        ]
        return f"Read from {self._path.name}: {'; '.join(used)}."

    def report(self, dataset: str) -> SweepRows:
        sheet, reader, runs = self._sheet, self._reader, self.by_dataset[dataset]
        every = [entry for entries in runs.values() for entry in entries]
        about = read_about(sheet, [entry.row for entry in every]) or self._about_of_others()
        split, validation = self._splits(every)
        check_scales(sheet, [(entry.row, entry.scores.get(split, {})) for entry in every])
        merged = [(name, reader.merged(name, own, split)) for (name, _), own in runs.items()]
        axes = {c: axis for axis in about.get("axes", []) for c in sheet.matching(axis)}
        used = [*reader.columns, *self._dividing, *sheet.named("baseline", "status")]
        if not self._ours:
            named = [(name, entry.row) for name, entry in merged]
            axes |= axis_columns(sheet, self._configs, self._seed, [*used, *axes], named)
        rows = []
        for name, entry in merged:
            values = {a: axis_value(t) for c, a in axes.items() if (t := text_of(entry.row, c))}
            if validation in entry.scores:
                entry.scores["val"] = entry.scores[validation]
            if split == "eval" and validation:
                entry.scores["test"] = entry.scores.get(split, {})
            run = reader.run(name, entry, values, "test" if validation else split)
            rows.append(
                replace(run, code=exports.code_in_tags(sheet, entry.row)) if self._ours else run
            )
        check_runs(sheet, [(e.row, run) for (_, e), run in zip(merged, rows, strict=True)])
        baseline = self._baseline([(name, e) for (name, _), own in runs.items() for e in own], rows)
        if not axes and not about:
            rows = with_axes_from_names(rows)
        if dataset and not (self._ours or self.has_blocks):
            rows = [replace(row, labels=[*dict.fromkeys([dataset, *row.labels])]) for row in rows]
        retried = sum(len({e.state == "done" for e in own}) > 1 for own in runs.values())
        name = about.get("name", self._path.stem)
        several = len(self.by_dataset) > 1
        if several and self.has_blocks:
            about |= {"is_block": True}
        elif several:
            name = f"{name}: {dataset or 'no dataset'}"
        # The first release named the corpus only here.
        corpus = re.match(r"corpus (.+?), size ", about.get("setup", ""))
        planned = rows if about else with_absent_seeds(rows, bool(reader.state))
        absent = [_ABSENT_SEEDS] if len(planned) > len(rows) and not reader.state else []
        return SweepRows(
            name=name,
            test_set=("" if self._ours else dataset) or (corpus[1] if corpus else ""),
            setup=about.get("setup", f"results from {self._path.name}"),
            axes=list(axes.values() or dict.fromkeys(axis for row in rows for axis in row.axes)),
            baseline=baseline,
            notes=[*about.get("notes", []), *self._notes([*used, *axes], retried), *absent],
            rows=planned,
            split="test" if validation else split,
            extra_metrics=self.scores.extra,
            published=about.get("published", []),
            known_corpus=about.get("known_corpus", "" if self._ours else dataset),
            **{key: about[key] for key in ABOUT_IF_SET if key in about},
        )

    def _about_of_others(self) -> dict[str, Any]:
        """For rows whose own `about` cell is gone. Another test set's scores are not theirs."""
        if not self.has_blocks:
            return self._about
        shared = ("name", "setup", "axes", "extra_metrics", "staging", "better")
        return {key: self._about[key] for key in shared if key in self._about}

    def _splits(self, entries: Sequence[Entry]) -> tuple[str, str]:
        """The split to report, and the one to choose on, if the first is a test split.

        As in a corpus, `eval` is the validation split beside `test`, and the test split beside
        `val`. Alone it may be either.
        """
        scored = [split for split in SPLITS if any(split in entry.scores for entry in entries)]
        split = self.scores.split or (scored or ["test"])[0]
        if scored and split not in scored:
            what = (
                f"{SPLITS[split].lower()} scores for {listed([*map(shortened, self.scores.asked)])}"
            )
            raise self._sheet.table.missing(what, "--metric")
        others = {"test": ("val", "eval", "dev"), "eval": ("val",)}.get(split, ())
        return split, next((other for other in others if other in scored), "")

    def _baseline(self, entries: Sequence[tuple[str, Entry]], rows: Sequence[RunRow]) -> str:
        """The row that is marked as the baseline, or is called so, or else the first."""
        columns = self._sheet.named("baseline")
        marked = {
            name: entry.row
            for name, entry in entries
            if any(text_of(entry.row, c).casefold() in ("true", "yes", "1") for c in columns)
        }
        if len(marked) > 1 and not self._choices.baseline:
            raise self._sheet.error(
                list(marked.values())[1],
                f"several configurations are marked as the baseline: "
                f"{listed([*map(shortened, marked)])}. Choose with --baseline CONFIG.",
            )
        called = [row.config for row in rows if row.config.casefold() == "baseline"]
        valued = {row.config for row in rows if "baseline" in map(str.casefold, row.axes.values())}
        return next(iter(marked or called or (valued if len(valued) == 1 else [rows[0].config])))

    def _notes(self, used: Sequence[Column], retried: int) -> list[str]:
        sheet, file, notes = self._sheet, self._path.name, []
        unread = [
            shortened(column.heading)
            for column in sheet.columns
            if column not in (*used, *self._configs.settings)
            and not (sheet.exported and column.name in RUN_NAMES)
            and not (sheet.exported and (is_record(column) or column.kind in ("setting", "tag")))
            and any(sheet.cells(column))
        ]
        if unread:
            notes.append(
                f"Columns of {file} that were not read: {listed(unread, 8)}. "
                "--metrics takes one of them as a metric."
            )
        if self._left_out:
            notes.append(
                f"Left out of {file}: {count(self._left_out, 'row')} of parent runs, search "
                "trials, earlier plans or runs without a seed."
            )
        if retried and sheet.exported:
            notes.append(f"An attempt that did not finish is left out of {count(retried, 'run')}.")
        return notes
