"""Published rows, as a sweep file lists them, and the corpus that each belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite

from aac.common.errors import InputError, and_list, listed, suggest
from aac.config.labels import check_label, read_label
from aac.config.presets import PUBLISHED_NAMES
from aac.reports.rows import HEADINGS, SweepRows
from aac.reports.sources.columns import metric_named
from aac.reports.sources.public_corpora import PUBLIC, corpus_key
from aac.store.manifest import Quoted

_TEXTS = ("system", "corpus", "source")
# CIDEr-D reaches 10 for a caption that equals all its references.
_CEILINGS = dict.fromkeys(HEADINGS, 1.0) | {"vocabulary_size": inf}
_CEILINGS |= {"cider_d": 10, "spider": 5.5, "spider_fl": 5.5}


def is_times_100(metric: str, value: float) -> bool:
    """Whether `value` is above the metric's maximum by more than rounding."""
    return value > 1.001 * _CEILINGS.get(metric, inf)


def quoted_rows(given: object) -> list[Quoted]:
    """Parse a sweep file's `published` argument."""
    if not isinstance(given, list | tuple) or not all(isinstance(row, Mapping) for row in given):
        raise InputError(
            "A sweep's published is a list of rows, as in "
            "published=[{'system': 'lhdff', 'source': 'arXiv 2210.05037', 'cider_d': 0.408}]."
        )
    return [quoted_row(f"published[{index}]", row) for index, row in enumerate(given)]


def quoted_name(sweep: SweepRows, row: Quoted) -> str:
    system = read_label(PUBLISHED_NAMES.get(row.system, row.system)).text
    place = "" if is_of_corpus(sweep, row) or not row.corpus else f" on {row.corpus}"
    return f"{system}{place} (quoted)"


def is_of_corpus(sweep: SweepRows, row: Quoted) -> bool:
    return corpus_key(row.corpus) == corpus_key(sweep.known_corpus) != ""


def for_corpus(quoted: Sequence[Quoted], corpus: str) -> list[Quoted]:
    """The rows that were scored on `corpus`, or do not say on what."""
    return [row for row in quoted if corpus_key(row.corpus) in ("", corpus_key(corpus))]


def with_published(sweep: SweepRows, quoted: Sequence[Quoted]) -> SweepRows:
    """Add the rows of the sweep's corpus. If there are none, add all, each with its corpus."""
    fitting = for_corpus(quoted, sweep.known_corpus) or quoted
    added = [row for row in fitting if row not in sweep.published]
    return replace(sweep, published=[*sweep.published, *added])


def with_published_blocks(blocks: Sequence[SweepRows], quoted: Sequence[Quoted]) -> list[SweepRows]:
    """Add each row to the block of its corpus. A row that has no such block is only named."""
    if not blocks[0].is_block:
        return [with_published(block, quoted) for block in blocks]
    published = [list(block.published) for block in blocks]
    left_out: dict[str, None] = {}
    for row in quoted:
        places = [index for index, block in enumerate(blocks) if _may_be_of(row, block)]
        # Two copies of a public corpus may lack different clips. Other corpora only share a name.
        if places[1:] and corpus_key(row.corpus) not in PUBLIC:
            raise InputError(
                f"The published row {row.system} could be of "
                f"{and_list([blocks[index].test_set for index in places])}. Give it a corpus that "
                "only one of them has as its name."
            )
        for index in places:
            published[index] += [] if row in published[index] else [row]
        if not places:
            left_out[f"{row.system} on {row.corpus}"] = None
    note = f"Published rows of other corpora are left out: {listed(list(left_out))}."
    notes = [note] if left_out else []
    return [
        replace(block, published=own, notes=[*block.notes, *notes])
        for block, own in zip(blocks, published, strict=True)
    ]


def _may_be_of(row: Quoted, block: SweepRows) -> bool:
    """A row that names no corpus is not of one that the sweep has only through `test_on`."""
    if not row.corpus:
        return any(run.config not in block.other_corpus for run in block.rows)
    return corpus_key(row.corpus) == corpus_key(block.known_corpus or block.test_set)


def quoted_row(place: str, row: Mapping[str, object]) -> Quoted:
    system, corpus, source = (str(row.get(key) or "") for key in _TEXTS)
    if not system or not source:
        raise InputError(f"{place} lacks its {'source' if system else 'system'}. Give it one.")
    check_label(system)
    scores: dict[str, float] = {}
    for key, value in row.items():
        if key in _TEXTS or value is None:
            continue
        if (metric := metric_named(str(key))) is None:
            raise InputError(f"{place}: '{key}' is no metric. {suggest(str(key), HEADINGS)}")
        if metric in scores:
            raise InputError(f"{place} gives {metric} twice. Keep one.")
        if isinstance(value, bool) or not (isinstance(value, int | float) and isfinite(value)):
            raise InputError(f"{place}: {key} is {value!r}, which is not a number. Write 0.305.")
        if is_times_100(metric, value):
            raise InputError(
                f"{place}: {key} is {value:g}, which looks multiplied by 100. Write "
                f"{value / 100:g}: scores are on the scale where BLEU runs from 0 to 1."
            )
        scores[metric] = float(value)
    return Quoted(system, corpus, source, scores)
