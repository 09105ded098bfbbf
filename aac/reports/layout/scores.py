"""Configurations × metrics, with published rows beneath."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from aac.common.errors import and_list, count
from aac.metrics.names import DIVERSITY
from aac.reports.analysis import Analysis
from aac.reports.layout import wording
from aac.reports.layout.caveats import footnotes, reminder
from aac.reports.layout.stages import stages_note
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import distinct
from aac.reports.rows import HEADINGS, heading
from aac.reports.sources.public_corpora import PUBLIC, corpus_key
from aac.store.manifest import Quoted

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
    shown = range(len(analysis.names)) if whole else analysis.featured
    metrics = _columns(blocks)
    rows = _rows(analysis, shown, metrics)
    quoted = [row for row in analysis.sweep.published if set(row.scores) & set(metrics)]
    human = [_human_row(analysis, metrics)] if analysis.sweep.human else []
    notes = [_BLOCKS_NOTE] if blocks[1:] else []
    notes += _legend(analysis, shown, [metric for metric in metrics if metric in analysis.metrics])
    ensembles = _ensemble_rows(analysis, shown, metrics)
    notes += [_ENSEMBLE_NOTE] if ensembles else []
    notes += _on_missing_ensembles(analysis) + _quoted_notes(analysis, quoted)
    notes += [_HUMAN_NOTE] if human else []
    spread = any((b.summaries[m].n > 1).any() for b in blocks for m in metrics if m in b.metrics)
    what = f"{wording.split_name(analysis)} scores{' of every configuration' if whole else ''}"
    what += ", mean ± std" if spread else ""
    return Table(
        key="all-scores" if whole else "scores",
        title=wording.title_of_blocks(blocks, what, metrics)
        if blocks[1:]
        else wording.titled(analysis, what, metrics),
        header=["configuration", "n", *map(heading, metrics)],
        rows=rows + ensembles + human + [_quoted_row(analysis, row, metrics) for row in quoted],
        rules=frozenset([len(rows)] if ensembles or quoted or human else []),
        notes=notes + (reminder(analysis) if whole else footnotes(analysis)),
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
    return Table(
        key="diversity",
        title=wording.titled(analysis, f"Diversity of the {split} captions", metrics),
        header=["configuration", "n", *map(heading, metrics)],
        rows=_rows(analysis, analysis.featured, metrics),
        notes=notes + reminder(analysis),
    )


def abridged_note(analysis: Analysis, rest: str) -> list[str]:
    if len(analysis.featured) == len(analysis.names):
        return []
    others, total = len(analysis.featured) - 1, count(len(analysis.names), "configuration")
    ranked = min(others, len(set(analysis.ranking) - {analysis.baseline}))
    parts = [f"the {ranked} best on validation"] if ranked else []
    parts += [f"{others - ranked} in the grid's order"] if ranked < others else []
    return [f"Of {total}, these are {and_list(['the baseline', *parts])}. {rest}"]


def _diversity_metrics(analysis: Analysis) -> list[str]:
    """Diversity has a table of its own, unless the user has chosen the columns."""
    aside = [metric for metric in analysis.metrics if metric in DIVERSITY]
    return [] if analysis.options.metrics or aside == analysis.metrics else aside


def _rows(analysis: Analysis, shown: Sequence[int], metrics: Sequence[str]) -> list[list[Cell]]:
    starred, rows = {m: analysis.starred(m) for m in metrics if m in analysis.metrics}, []
    for index, name in zip(shown, wording.name_cells(analysis, shown), strict=True):
        done = wording.finished(analysis, index)
        scores = [
            wording.score_cell(analysis, m, index, index in starred[m], done)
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
    if any((summary.n > 1).any() for summary in analysis.summaries.values()):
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
    if analysis.chosen is not None:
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
        if (index := places[each.config]) in shown or len(ensembles) <= len(shown):
            marks = ", ".join(["ensemble", *wording.own_labels(analysis, [index])[0]])
            name = Cell(f"{analysis.names[index]} ({marks})", value=index, is_name=True)
            rows.append([name, *_single_scores(analysis, each.test, metrics)])
    return rows


def _on_missing_ensembles(analysis: Analysis) -> list[str]:
    return [
        f"The ensemble of {each.config} "
        + (f"failed: {each.failure}" if each.failure else "has no scores yet; it needs every seed.")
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
    place = "" if _same_corpus(analysis, row) or not row.corpus else f" on {row.corpus}"
    cells = [Cell(f"{row.system}{place} (quoted)", value=len(analysis.names)), Cell("–")]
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


def _same_corpus(analysis: Analysis, row: Quoted) -> bool:
    return corpus_key(row.corpus) == corpus_key(analysis.sweep.known_corpus) != ""


def _quoted_notes(analysis: Analysis, quoted: Sequence[Quoted]) -> list[str]:
    if not quoted:
        return []
    sources = and_list(distinct(row.source for row in quoted))
    notes = [f"Quoted rows are from {sources}. They were not run here and are in no test."]
    if analysis.sweep.split != "test":
        split = wording.split_name(analysis).lower()
        return [*notes, f"Our rows are {split} scores, so they may not be comparable."]
    if other := distinct(r.corpus for r in quoted if r.corpus and not _same_corpus(analysis, r)):
        notes.append(f"Our test clips are not known to be those of {and_list(other)}.")
    if public := PUBLIC.get(analysis.sweep.known_corpus):
        signatures = distinct(row.signature for row in analysis.sweep.rows)
        ours = distinct(n for text in signatures for n in re.findall(r"\bclips:(\d+)", text))
        if ours not in ([], [str(public.clips)]):
            notes.append(
                f"Our rows were scored on {and_list(ours)} of the {public.clips} test clips."
            )
    return notes
