"""Configurations × metrics, with published rows beneath."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from aac.common.errors import and_list, count
from aac.config.labels import read_label
from aac.metrics.names import DIVERSITY
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.audience import aside, with_hint
from aac.reports.layout.caveats import footnotes, reminder
from aac.reports.layout.stages import stages_note
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import distinct
from aac.reports.rows import HEADINGS, heading
from aac.reports.sources.public_corpora import PUBLIC
from aac.reports.sources.published import is_of_corpus, quoted_name
from aac.store.manifest import Quoted

BOLD = "Bold marks the best mean"
_DIVERSITY_NOTE = (
    "vocabulary counts the different words in a run's {} captions, and distinct is the share of "
    "those captions that differ. Low values mean that a model says much the same of every clip."
)
_HUMAN_NOTE = (
    "human is each test reference scored against its clip's others, which are one fewer than a "
    "system is scored against. It is in no test."
)
_ENSEMBLE_NOTE = (
    "An ensemble decodes with the mean of the word probabilities of a configuration's seeds. It is "
    "one model, so it has no ± and is in no test."
)
_BLOCKS_NOTE = (
    "Each test set has its own baseline and its own correction, and no row is tested against a row "
    "of another test set."
)


def main_table(analysis: Analysis, whole: bool = False, beside: Sequence[Analysis] = ()) -> Table:
    """Unless `whole`, a large grid shows only its featured rows.

    `beside` has all the blocks, if this is one of several. They share their title and columns.
    """
    blocks = beside if len(beside) > 1 else [analysis]
    sweep, metrics = analysis.sweep, _columns(blocks)
    chosen = [] if whole else sweep.shown
    shown = range(len(analysis.names)) if whole else analysis.featured
    if chosen and not any(isinstance(row, str) for row in chosen):
        shown = []
    ours = dict(zip(shown, _rows(analysis, shown, metrics), strict=True))
    ensembles = _ensemble_rows(analysis, shown, metrics)
    quoted = [
        row
        for row in sweep.published
        if set(row.scores) & set(metrics) and (row in chosen or not chosen)
    ]
    theirs = [_quoted_row(analysis, row, metrics) for row in quoted]
    rivals = [cells for row, cells in zip(quoted, theirs, strict=True) if _is_rival(analysis, row)]
    bold = _mark_best(analysis, ours, ensembles + rivals, metrics)
    human = [_human_row(analysis, metrics)] if sweep.human else []
    rows, below = list(ours.values()), ensembles + human + theirs
    if chosen:
        by_config = {analysis.runs[index][0].config: cells for index, cells in ours.items()}
        rows = [
            by_config[row] if isinstance(row, str) else theirs[quoted.index(row)]
            for row in chosen
            if isinstance(row, str) or row in quoted
        ]
        below = ensembles + human
    notes = [_BLOCKS_NOTE] if blocks[1:] else []
    notes += _legend(analysis, shown, [metric for metric in metrics if metric in analysis.metrics])
    if bold:
        where = "of its column and block" if blocks[1:] else "of its column"
        if any(analysis.incomplete(metric).any() for metric in analysis.metrics):
            where += " among the rows with all their seeds"
        notes.append(f"{BOLD} {where}, whether or not its lead is significant.")
    notes += [_ENSEMBLE_NOTE] if ensembles else []
    notes += _on_missing_ensembles(analysis) + _quoted_notes(analysis, quoted)
    notes += [_HUMAN_NOTE] if human else []
    spread = any((b.summaries[m].n > 1).any() for b in blocks for m in metrics if m in b.metrics)
    what = f"{wording.split_name(analysis)} scores{' of every configuration' if whole else ''}"
    what += ", mean ± std" if spread and "std" not in analysis.options.hide else ""
    table = Table(
        key="all-scores" if whole else "scores",
        title=wording.title_of_blocks(blocks, what, metrics)
        if blocks[1:]
        else wording.titled(analysis, what, metrics),
        header=["configuration", "n", *map(heading, metrics)],
        rows=rows + below,
        rules=frozenset([len(rows)] if below else []),
        notes=notes + (reminder(analysis) if whole else footnotes(analysis)),
    )
    return _without_hidden_n(analysis, table)


def _is_rival(analysis: Analysis, row: Quoted) -> bool:
    """Whether a quoted row may be the best: nothing says that it is of other clips than ours."""
    sweep = analysis.sweep
    return sweep.split == "test" and (not row.corpus or is_of_corpus(sweep, row))


def _mark_best(
    analysis: Analysis,
    ours: Mapping[int, list[Cell]],
    others: list[list[Cell]],
    metrics: Sequence[str],
) -> bool:
    """Make each column's best bold, with all that print the same. Says whether any is.

    The seeds that survive a failure are a biased sample, so their mean does not compete.
    """
    shown = list(ours)
    for column, metric in enumerate(metrics, start=2):
        lacking = analysis.incomplete(metric) if metric in analysis.metrics else None
        rows = [row for i, row in ours.items() if lacking is None or not lacking[i]] + others
        scored = [row for row in rows if not math.isnan(row[column].value)]
        sense = analysis.sweep.sense(metric)
        if not (sense and scored[1:] and analysis.same_clips(metric)[np.ix_(shown, shown)].all()):
            continue
        printed = [sense * float(wording.number(analysis, metric, r[column].value)) for r in scored]
        if (best := max(printed)) == min(printed):
            continue
        for row, value in zip(scored, printed, strict=True):
            row[column] = row[column]._replace(bold=value == best)
    return any(cell.bold for row in (*ours.values(), *others) for cell in row)


def _without_hidden_n(analysis: Analysis, table: Table) -> Table:
    """A note then gives the number of seeds, and a mean that lacks one gives its own."""
    if "n" not in analysis.options.hide:
        return table
    planned = sorted({len(runs) for runs in analysis.runs})
    least = f"{planned[0]} to " if planned[1:] else ""
    return replace(
        table,
        header=[table.header[0], *table.header[2:]],
        rows=[[row[0], *row[2:]] for row in table.rows],
        notes=[f"Our rows are means over {least}{count(planned[-1], 'seed')}.", *table.notes],
    )


def _columns(blocks: Sequence[Analysis]) -> list[str]:
    each = [[m for m in block.metrics if m not in _diversity_metrics(block)] for block in blocks]
    if not blocks[1:]:
        return each[0]
    # A block without a finished run has only a stand-in for its metrics.
    scored = [own for block, own in zip(blocks, each, strict=True) if block.sweep.done] or each
    order = [*(blocks[0].asked if blocks[0].options.metrics else HEADINGS)]
    found = distinct(metric for own in scored for metric in own)
    return [metric for metric in distinct([*order, *found]) if metric in found]


def diversity_table(analysis: Analysis) -> Table | None:
    if not (metrics := _diversity_metrics(analysis)):
        return None
    split = wording.split_name(analysis).lower()
    notes = [*abridged_note(analysis, "summary.csv has them all."), _DIVERSITY_NOTE.format(split)]
    if any(map(analysis.starred, metrics)):
        notes += [wording.star_note(analysis), *wording.constant_note(analysis, metrics)]
    table = Table(
        key="diversity",
        title=wording.titled(analysis, f"Diversity of the {split} captions", metrics),
        header=["configuration", "n", *map(heading, metrics)],
        rows=_rows(analysis, analysis.featured, metrics),
        notes=notes + reminder(analysis),
    )
    return _without_hidden_n(analysis, table)


def abridged_note(analysis: Analysis, rest: str) -> list[str]:
    if len(analysis.featured) == len(analysis.names):
        return []
    others, total = len(analysis.featured) - 1, count(len(analysis.names), "configuration")
    if analysis.sweep.shown:
        return [
            with_hint(f"Of {total}, only some are shown. The correction covers them all.", rest)
        ]
    ranked = min(others, len(set(analysis.ranking) - {analysis.baseline}))
    parts = [f"the {ranked} best on validation"] if ranked else []
    parts += [f"{others - ranked} in the grid's order"] if ranked < others else []
    return [with_hint(f"Of {total}, these are {and_list(['the baseline', *parts])}.", rest)]


def _diversity_metrics(analysis: Analysis) -> list[str]:
    """Diversity has a table of its own, unless the user has chosen the columns."""
    aside = [metric for metric in analysis.metrics if metric in DIVERSITY]
    return [] if analysis.options.metrics or aside == analysis.metrics else aside


def _rows(analysis: Analysis, shown: Sequence[int], metrics: Sequence[str]) -> list[list[Cell]]:
    starred, rows = {m: analysis.starred(m) for m in metrics if m in analysis.metrics}, []
    for index, name in zip(shown, wording.name_cells(analysis, shown), strict=True):
        done = wording.finished(analysis, index)
        usual = len(analysis.runs[index]) if "n" in analysis.options.hide else done
        scores = [
            wording.score_cell(analysis, m, index, index in starred[m], usual)
            if m in starred
            else Cell("n/a" if done else "–")
            for m in metrics
        ]
        rows.append([name, wording.seeds_cell(analysis, index, done), *scores])
    return rows


def _legend(analysis: Analysis, shown: Sequence[int], metrics: Sequence[str]) -> list[str]:
    notes = []
    if len(shown) < len(analysis.names):
        notes += abridged_note(analysis, "The report's files end with them all.")
    if analysis.names[1:] and analysis.baseline not in shown:
        notes.append(f"The baseline, {analysis.names[analysis.baseline]}, is not shown.")
    spread = any((summary.n > 1).any() for summary in analysis.summaries.values())
    if spread and "std" not in analysis.options.hide:
        notes.append("± is the sample standard deviation (n − 1) over seeds.")
    if any(family.size for family in analysis.against_baseline.values()):
        notes += [
            wording.star_note(analysis),
            *wording.paired_note(analysis),
            *stages_note(analysis),
        ]
        notes += wording.looks_note(analysis) + wording.constant_note(analysis, metrics)
    if len(analysis.names) > 1 and any(analysis.incomplete(metric).any() for metric in metrics):
        lacking = "A pair that lacks one of its seeds" if analysis.sweep.staging else None
        notes.append(f"{lacking or 'A mean over fewer seeds than were planned'} is in no test.")
    if analysis.chosen is not None and analysis.chosen in shown:
        ties = int((analysis.validation == analysis.validation[analysis.chosen]).sum())
        note = f"† has the best mean {heading(analysis.lead)} on validation"
        if len(analysis.ranking) < analysis.own_corpus.sum():
            note += f" among the {len(analysis.ranking)} that have it at every seed"
        elif not analysis.own_corpus.all():
            note += f" among the {len(analysis.ranking)} that validate on this corpus"
        notes.append(f"{note}, as the first of {ties} equals." if ties > 1 else f"{note}.")
    return notes


def _ensemble_rows(
    analysis: Analysis, shown: Sequence[int], metrics: Sequence[str]
) -> list[list[Cell]]:
    """Those of the rows that are shown, or all if they are no more than those rows."""
    ensembles, rows = analysis.sweep.ensembles, []
    places = {config: index for index, config in enumerate(analysis.configs)} if ensembles else {}
    for each in ensembles:
        if (index := places[each.config]) in shown or (
            len(ensembles) <= len(shown) and not analysis.sweep.shown
        ):
            marks = ", ".join(["ensemble", *wording.own_labels(analysis, [index])[0]])
            name = wording.name_cell(analysis, index, f"{analysis.names[index]} ({marks})")
            rows.append([name._replace(value=index), *_single_scores(analysis, each.test, metrics)])
    return rows


def _on_missing_ensembles(analysis: Analysis) -> list[str]:
    return [
        aside(
            f"The ensemble of {each.config} "
            + (
                f"failed: {each.failure}"
                if each.failure
                else "has no scores yet; it needs every seed."
            )
        )
        for each in analysis.sweep.ensembles
        if each.state != "done"
    ]


def _human_row(analysis: Analysis, metrics: Sequence[str]) -> list[Cell]:
    name = Cell("human", value=len(analysis.names))
    return [name, *_single_scores(analysis, analysis.sweep.human, metrics)]


def _single_scores(
    analysis: Analysis, scores: Mapping[str, float], metrics: Sequence[str]
) -> list[Cell]:
    """The cells after the name, in a row that is no mean over seeds."""
    cells = [
        Cell(wording.number(analysis, m, scores[m]), value=scores[m]) if m in scores else Cell("–")
        for m in metrics
    ]
    return [Cell("–"), *cells]


def _quoted_row(analysis: Analysis, row: Quoted, metrics: Sequence[str]) -> list[Cell]:
    name, labels = quoted_name(analysis.sweep, row), (read_label(row.system),)
    cells = [Cell(name, value=len(analysis.names), labels=labels), Cell("–")]
    for metric in metrics:
        if (value := row.scores.get(metric)) is None:
            cells.append(Cell("–"))
            continue
        # More digits than its source gave would be made up.
        given = max(-int(Decimal(repr(v)).as_tuple().exponent) for v in row.scores.values())
        given = max(0, given - 2 * (wording.scale(analysis, metric) > 1))
        whole, _, decimals = wording.number(analysis, metric, value).partition(".")
        cells.append(Cell(f"{whole}.{decimals[:given]}".rstrip("."), value=value))
    return cells


def _quoted_notes(analysis: Analysis, quoted: Sequence[Quoted]) -> list[str]:
    if not quoted:
        return []
    sources = and_list(distinct(row.source for row in quoted))
    notes = [f"Quoted rows are from {sources}. They were not run here and are in no test."]
    if analysis.sweep.split != "test":
        split = wording.split_name(analysis).lower()
        return [*notes, f"Our rows are {split} scores, so they may not be comparable."]
    if other := distinct(
        r.corpus for r in quoted if r.corpus and not is_of_corpus(analysis.sweep, r)
    ):
        notes.append(f"Our test clips are not known to be those of {and_list(other)}.")
    if public := PUBLIC.get(analysis.sweep.known_corpus):
        signatures = distinct(row.signature for row in analysis.sweep.rows)
        ours = distinct(n for text in signatures for n in re.findall(r"\bclips:(\d+)", text))
        if ours not in ([], [str(public.clips)]):
            notes.append(
                f"Our rows were scored on {and_list(ours)} of the {public.clips} test clips."
            )
    return notes
