"""What each configuration cost: in full, and as a paper's table of its size and speed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from aac.common.errors import and_list, count
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.blocks import Part
from aac.reports.layout.caveats import reminder
from aac.reports.layout.table import Cell, Table
from aac.reports.rows import RunRow
from aac.store.results import COSTS


def _unit_of(seconds: float) -> tuple[str, float]:
    return ("h", 3600) if seconds >= 5400 else ("min", 60) if seconds >= 120 else ("s", 1)


def _in_one_unit(seconds: float) -> str:
    unit, size = _unit_of(seconds)
    return f"{seconds / size:,.1f} {unit}"


_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "trained_epochs": ("epochs", "{:.1f}".format),
    "chosen_epoch": ("epoch kept", "{:.1f}".format),
    "train_seconds": ("training", _in_one_unit),
    "parent_seconds": ("parents", _in_one_unit),
    "stage1_seconds": ("stage 1", _in_one_unit),
    "encode_seconds": ("stored outputs", _in_one_unit),
    "decode_seconds": ("decoding", _in_one_unit),
    "weights_bytes": ("weights", lambda size: f"{size / 1e6:,.1f} MB"),
}
_SHARED = {
    "parent_seconds": "Parents is the training time of all the earlier runs of a chain. Each seed "
    "has its own parents. The total counts a parent once, however many rows share it, and also if "
    "it is a row itself.",
    "stage1_seconds": "Runs with the same M and seed share one stage 1.",
    "encode_seconds": "Runs with the same encoder share its outputs for the training and "
    "validation clips.",
}
_BEFORE_TRAINING = {
    "parent_seconds": "the earlier runs of a chain",
    "stage1_seconds": "stage 1 of the proxy loss",
    "encode_seconds": "storing a frozen encoder's outputs",
}


def _device_text(run: RunRow) -> str:
    how = f"{run.device} {run.precision}".strip()
    if not (epochs := run.cost.get("checkpointed_epochs")):
        return how
    partly = epochs < run.cost.get("trained_epochs", 0)
    return f"{how} ({'partly ' if partly else ''}checkpointed)".strip()


def _placed(analyses: Sequence[Analysis]) -> list[tuple[Analysis, list[int]]]:
    """A configuration stands once: in its own corpus's block, if there is one."""
    placed = {name for a in analyses for name in a.configs if name not in a.sweep.other_corpus}
    shown = []
    for analysis in analyses:
        names = list(analysis.configs)
        own = [i for i, name in enumerate(names) if analysis.own_corpus[i] or name not in placed]
        placed.update(names)
        shown += [(analysis, own)] if own else []
    return shown


def efficiency_parts(analyses: Sequence[Analysis]) -> list[Part]:
    """Parameters, training time and inference time, for the rows that the main table has."""
    shown = [(a, [i for i in a.featured if i in own]) for a, own in _placed(analyses)]
    shown = [(analysis, own) for analysis, own in shown if own]
    every = [run for a, own in shown for index in own for run in a.runs[index] if run.cost]
    if not every:
        return []
    largest = {key: max(run.cost.get(key, 0) for run in every) for key in COSTS}
    columns = {}
    for key in ("trained_parameters", "total_parameters"):
        least = min((run.cost[key] for run in every if key in run.cost), default=0)
        many, size = ("M", 1e6) if least >= 1e6 else ("k", 1e3)
        columns[key] = f"{key.replace('_', ' ')} ({many})", size
    unit, seconds = _unit_of(min(run.cost.get("train_seconds", math.inf) for run in every))
    columns["train_seconds"] = f"training ({unit})", seconds
    columns["clip_seconds"] = "inference (ms per clip)", 1e-3
    if not (columns := {key: column for key, column in columns.items() if largest[key]}):
        return []

    def row(analysis: Analysis, name: Cell) -> list[Cell]:
        runs, cells = analysis.runs[int(name.value)], [name]
        for key, (_, divisor) in columns.items():
            values = [run.cost[key] / divisor for run in runs if key in run.cost]
            cells.append(
                Cell(f"{fmean(values):,.1f}", value=fmean(values)) if values else Cell("–")
            )
        return cells

    table = Table(
        key="efficiency",
        title=wording.title_of_blocks([analysis for analysis, _ in shown], "Model size and speed"),
        header=["configuration", *(title for title, _ in columns.values())],
        notes=_efficiency_notes(every, largest, list(columns)),
    )
    parts = []
    for analysis, own in shown:
        rows = [row(analysis, name) for name in wording.name_cells(analysis, own)]
        parts.append(
            Part(analysis, replace(table, rows=rows, notes=table.notes + reminder(analysis)))
        )
    return parts


def _efficiency_notes(
    every: Sequence[RunRow], largest: Mapping[str, float], columns: Sequence[str]
) -> list[str]:
    devices = wording.distinct(filter(None, map(_device_text, every)))
    where = f" ({'; '.join(devices)})" if devices else ""
    notes = [
        f"Times are wall-clock means over seeds{where}, on a machine that other runs may have "
        "shared. Training includes each epoch's validation. Inference is batched, and covers the "
        "encoder and the decoding of the test clips, but not the audio features."
    ]
    if devices[1:]:
        notes.append("The runs differ in device or precision, so their times may not compare.")
    if before := [text for key, text in _BEFORE_TRAINING.items() if largest[key]]:
        notes.append(f"Training leaves out {and_list(before)}.")
    if any(key not in run.cost for run in every for key in columns):
        notes.append("A figure is left out where the runs did not record it.")
    return notes


def cost_parts(analyses: Sequence[Analysis]) -> list[Part]:
    shown = _placed(analyses)
    every = [run for a, own in shown for index in own for run in a.runs[index] if run.cost]
    if not (columns := [key for key in _COLUMNS if any(key in row.cost for row in every)]):
        return []
    notes = _notes(every, columns)
    if analyses[1:] and any(analysis.sweep.other_corpus for analysis in analyses):
        notes.append("Decoding leaves out the further test sets of test_on.")
    table = Table(
        key="cost",
        title=wording.title_of_blocks([analysis for analysis, _ in shown], "Cost of one run"),
        header=["configuration", "device", *(_COLUMNS[key][0] for key in columns)],
        text_columns=2,
        notes=notes,
    )
    return [Part(a, replace(table, rows=_rows(a, own, columns))) for a, own in shown]


def _rows(analysis: Analysis, shown: Sequence[int], columns: Sequence[str]) -> list[list[Cell]]:
    rows = []
    for index, name in zip(shown, wording.name_cells(analysis, shown), strict=True):
        runs = analysis.runs[index]
        devices = wording.distinct(_device_text(run) for run in runs if run.cost)
        cells = [name, Cell(", ".join(devices) or "–")]
        for key in columns:
            values, write = [run.cost[key] for run in runs if key in run.cost], _COLUMNS[key][1]
            cells.append(Cell(write(fmean(values)), value=fmean(values)) if values else Cell("–"))
        rows.append(cells)
    return rows


def _notes(every: Sequence[RunRow], columns: Sequence[str]) -> list[str]:
    trainings = {row.run_dir or id(row): row.cost.get("train_seconds", 0) for row in every}
    for row in every:
        trainings.update(row.parent_runs.items())
    notes = [
        "Means over finished seeds, in wall-clock time on a machine that other trials may have "
        "shared. Training includes each epoch's validation.",
        f"The {count(len(trainings), 'finished training')} took "
        f"{_in_one_unit(sum(trainings.values()))} in all.",
    ]
    notes += [note for key, note in _SHARED.items() if key in columns]
    if any(row.cost.get("checkpointed_epochs") for row in every):
        notes.append(
            "Checkpointed runs recomputed activations to save memory. That takes longer, so "
            "their training times do not compare with those of other runs."
        )
    return notes
