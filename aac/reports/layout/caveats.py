"""Footnotes on what is missing from a report, and on how its runs differ."""

from collections.abc import Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

from aac.common.errors import and_list, count, listed
from aac.metrics.signature import UNVERIFIED, differences
from aac.reports.analysis import Analysis, times_100
from aac.reports.code_versions import code_of, conflicts
from aac.reports.layout.audience import Prose, stored_note, with_hint
from aac.reports.layout.wording import distinct, finished
from aac.reports.rows import RunRow, heading
from aac.store.results import TORCH


class Caveat(NamedTuple):
    #: A few words, for the tables that have no room for the text.
    summary: str
    text: str


def footnotes(analysis: Analysis) -> list[str]:
    own = [*_missing(analysis), *(each.text for each in caveats(analysis))]
    return [*own, *_other_corpus(analysis), *map(stored_note, analysis.sweep.notes)]


def reminder(analysis: Analysis) -> list[str]:
    """A note for every other table, which may be copied out without the main one."""
    found = distinct(each.summary for each in caveats(analysis))
    whole = "block" if analysis.sweep.is_block else "report"
    notes = [f"This {whole} has {and_list(found)}: see the main table's notes."] if found else []
    return _other_corpus(analysis) + notes


def _other_corpus(analysis: Analysis) -> list[str]:
    """A row's name need not say that it was made for another corpus than the one above it."""
    others = analysis.sweep.other_corpus
    if not (corpora := [others[name] for name in analysis.configs if name in others]):
        return []
    which = "All rows" if len(corpora) == len(analysis.names) else count(len(corpora), "row")
    belong, are = ("belongs", "is") if which == "1 row" else ("belong", "are")
    note = (
        f"{which} {belong} to another corpus ({and_list(distinct(corpora))}), and {are} scored on "
        "this test set"
    )
    return [Prose(f"{note} through test_on.", f"{note}.")]


def caveats(analysis: Analysis) -> Iterator[Caveat]:
    rows, done = analysis.sweep.rows, analysis.sweep.done
    shown = dict(zip(analysis.configs, analysis.names, strict=True))
    if failed := [f"{shown[row.config]} seed {row.seed}" for row in rows if row.state == "failed"]:
        text: str = with_hint(
            f"Failed, and left out: {listed(failed)}.", "runs.csv has the causes."
        )
        yield Caveat("failed runs", text)
    if pending := sum(row.state == "pending" for row in rows):
        of = f" of the block's {len(rows):,}" if analysis.sweep.is_block else ""
        yield Caveat("unfinished runs", f"Not finished, and left out: {count(pending, 'run')}{of}.")
    if analysis.cancelled:
        yield _cancelled(analysis)
    if stale := [row for row in done if row.stale]:
        edited = and_list(distinct(label for row in stale for label in row.stale))
        edit = f"An edit to {edited} was declared to change no result"
        effect = (
            "so runs from before and after it count as the same code, in "
            f"{listed(distinct(shown[row.config] for row in stale))}."
        )
        text = Prose(f"{edit} (--keep-results), {effect}", f"{edit}, {effect}")
        yield Caveat("runs that were kept through an edit", text)
    yield from _mixed(done)
    yield from _signatures(analysis, done)
    if large := times_100(analysis.sweep):
        names = and_list([heading(metric) for metric in large])
        text = (
            f"The source seems to have {names} multiplied by 100. Its scores are shown unchanged."
        )
        yield Caveat("scores on another scale", text)


def _cancelled(analysis: Analysis) -> Caveat:
    names = [
        f"{analysis.names[index]} ({finished(analysis, index)} of "
        f"{count(len(analysis.runs[index]), 'seed')} finished)"
        for index in analysis.cancelled
    ]
    whose = "the" if analysis.sweep.staging else "Holm's"
    counted = f", and {whose} correction still counts it"
    return Caveat(
        "cancelled configurations",
        f"Cancelled: {listed(names)}. A cancelled configuration is in no test"
        f"{counted if analysis.options.correction == 'holm' else ''}.",
    )


def _missing(analysis: Analysis) -> list[str]:
    """Metrics that are missing for the same reason, in equally many runs, share a note."""
    done, has_score = analysis.sweep.done, analysis.sweep.has_score()
    has_score = has_score.reindex(columns=analysis.asked, fill_value=False)
    shared: dict[tuple[str, int], list[str]] = {}
    for metric in analysis.asked:
        reasons = [
            row.unavailable.get(metric, "the source gives no value")
            for row in compress(done, ~has_score[metric])
        ]
        for why in distinct(reasons):
            shared.setdefault((why.rstrip("."), reasons.count(why)), []).append(heading(metric))
    notes: list[str] = []
    for (why, runs), names in shared.items():
        note = f"{and_list(names)} {'are' if len(names) > 1 else 'is'} n/a"
        note += "" if runs == len(done) else f" in {count(runs, 'run')}"
        # A metric that no run has is no column, so a paper's reader does not miss it.
        notes.append(Prose(f"{note}: {why}.", "" if runs == len(done) else f"{note}."))
    return notes


def _mixed(done: Sequence[RunRow]) -> Iterator[Caveat]:
    for what, seen in {
        "devices": [row.device for row in done if row.device],
        "precisions": [row.precision for row in done if row.precision],
        "versions of torch": [row.code[TORCH] for row in done if TORCH in row.code],
    }.items():
        if len(kinds := distinct(seen)) > 1:
            shares = [f"{kind} ({count(seen.count(kind), 'run')})" for kind in kinds]
            yield Caveat(
                f"mixed {what}", f"The runs were trained with mixed {what}: {listed(shares)}."
            )
    if mixed := conflicts(code_of(done)):
        yield Caveat(
            "runs from different code",
            with_hint(
                f"Runs that were made by different code ({listed(mixed)}) are not tested against "
                "each other.",
                "The code column of runs.csv says which run had which.",
            ),
        )


def _signatures(analysis: Analysis, done: Sequence[RunRow]) -> Iterator[Caveat]:
    signatures = distinct(row.signature for row in done)
    fields = distinct(field for a, b in combinations(signatures, 2) for field in differences(a, b))
    if fields and not all(analysis.same_clips(metric).all() for metric in analysis.metrics):
        yield Caveat(
            "runs that were scored on different terms",
            f"The runs' signatures differ in {and_list(fields)}. Runs that were scored on "
            "different clips or references, by characters and by words, or by different SBERT "
            "models are not tested against each other.",
        )
    elif fields:
        text = f"The runs' signatures differ in {and_list(fields)}, so a gap may be the scorer's."
        yield Caveat("mixed scorers", text)
    if len(signatures) > 1 and "" in signatures:
        unsigned = count(sum(not row.signature for row in done), "run")
        text = f"There is no signature for {unsigned}, so their clips are taken to be the others'."
        yield Caveat("runs without a signature", text)
    if any(UNVERIFIED in signature for signature in signatures):
        yield Caveat(
            "captions that were tokenized without Java",
            with_hint(
                "Some captions have unusual characters and were tokenized without Java, so scores "
                "may differ slightly from pycocoevalcap's.",
                "Install Java and run the sweep again.",
            ),
        )
