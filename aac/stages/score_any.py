"""Score any system's captions, outside a sweep."""

import atexit
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from aac.config.errors import InputError, suggest
from aac.config.published import SENTENCE_MODEL
from aac.data.caption_files import read_entries
from aac.data.joining import join
from aac.metrics.meteor import Meteor
from aac.metrics.names import DIVERSITY, METRICS, USUAL
from aac.metrics.sbert import find_sentence_model, similarity_by
from aac.metrics.score import Unavailable
from aac.metrics.scorer import Outside, scorer_for
from aac.metrics.signature import sign
from aac.metrics.spice import Spice
from aac.store.files import digest

Captions = str | os.PathLike[str] | Mapping[Any, Any]


@dataclass(frozen=True, kw_only=True)
class Scores:
    #: By metric; None where it is n/a.
    corpus: dict[str, float | None]
    #: By the references' id, then by metric.
    per_clip: dict[str, dict[str, float]]
    #: Why, for each metric that is n/a.
    unavailable: dict[str, str]
    #: Compare two scores only where their signatures are equal.
    signature: str
    #: What else a reader of these numbers must know, such as clips that were left out.
    notes: list[str]
    _failed: list[str] = field(default_factory=list, repr=False)


def score(
    predictions: Captions,
    references: Captions,
    *,
    metrics: Iterable[str] | None = None,
    overlap: bool = False,
    sbert_model: str | os.PathLike[str] | None = None,
) -> Scores:
    """Corpus and per-clip scores, equal to pycocoevalcap's.

    Each side is a file, or a mapping from a clip's id to its caption or to its references. Ids
    that do not match are a `ValueError`, unless `overlap` asks to score those that do. By default
    all metrics are computed but `sbert_sim`, which naming a `sbert_model` adds.
    """
    wanted = _wanted(metrics, sbert_model is not None)
    ours, theirs = (
        side if isinstance(side, Mapping) else Path(side).expanduser()
        for side in (predictions, references)
    )
    clips = join(read_entries(ours, True), read_entries(theirs, False), overlap)
    outside, signed, lacks = dict(_java_metrics()), None, {}
    if "sbert_sim" in wanted:
        try:
            sbert = find_sentence_model(os.fspath(sbert_model or SENTENCE_MODEL))
            outside["sbert_sim"], signed = similarity_by(sbert), sbert.signed
        except Unavailable as reason:
            lacks["sbert_sim"] = str(reason)
    found = scorer_for(tuple(clips.references))(clips.captions, outside, set(wanted) - set(lacks))

    notes = list(clips.notes)
    if empty := clips.captions.count(""):
        notes.append(f"Empty captions score zero and stay in the count: {empty} of them")
    if not found.exact_tokens:
        notes.append(
            "Some captions have unusual characters and were tokenized without Java, so scores may "
            "differ slightly from pycocoevalcap's"
        )
    columns = {name: each.per_clip for name, each in found.metrics.items() if each.per_clip}
    # As a sweep digests a split, so that the same references have the same signature there.
    content = digest(list(zip(clips.ids, clips.references, strict=True)))
    return Scores(
        corpus={
            name: each.corpus if (each := found.metrics.get(name)) else None for name in wanted
        },
        per_clip={
            clip: {name: column[index] for name, column in columns.items()}
            for index, clip in enumerate(clips.ids)
        },
        unavailable=found.unavailable | lacks,
        signature=sign(found.exact_tokens, len(clips.ids), content, None, signed),
        notes=notes,
        _failed=found.failed,
    )


def _wanted(metrics: Iterable[str] | None, sbert: bool) -> list[str]:
    known = METRICS | DIVERSITY
    named = [metrics] if isinstance(metrics, str) else list(USUAL if metrics is None else metrics)
    for name in named:
        if name.lower() == "fense":
            raise InputError("FENSE is not computed here. Its similarity half is sbert_sim.")
        if name not in known:
            raise InputError(f"There is no metric '{name}'. {suggest(name, known)}")
    return [name for name in known if name in named or (sbert and name == "sbert_sim")]


@cache
def _java_metrics() -> Mapping[str, Outside]:
    """Kept between calls: a training loop starts METEOR once."""
    metrics = {"meteor": Meteor(), "spice": Spice()}
    for metric in metrics.values():
        atexit.register(metric.close)
    return metrics
