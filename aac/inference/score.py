"""Score any system's captions, outside a sweep."""

import atexit
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from aac.common.errors import InputError, listed, suggest
from aac.config.settings import SENTENCE_MODEL
from aac.data.io.caption_files import CaptionFile, read_captions
from aac.data.io.columns import ReadOptions, Role
from aac.data.io.entries import CaptionEntry, by_clip
from aac.data.io.table import column_name, shortened
from aac.data.joining import Joined, join
from aac.data.vocabulary import lacks_spaces, spelled_out, words
from aac.metrics.fense import fense_parts
from aac.metrics.fense_models import find_fense
from aac.metrics.human import score_humans
from aac.metrics.meteor import Meteor
from aac.metrics.names import DIVERSITY, ENGLISH, FLUENCY, METRICS, USUAL
from aac.metrics.sbert import find_sentence_model, similarity_by
from aac.metrics.score import Failed, Outside, Unavailable
from aac.metrics.scorer import scorer_for
from aac.metrics.signature import sign, tokenizer_name
from aac.metrics.spice import MOST_TOKENS, Spice

_Names = str | Sequence[str]
Captions = str | os.PathLike[str] | Mapping[Any, Any] | list[Any]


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
    #: One line on which columns were read.
    columns: str = field(default="", compare=False)
    _failed: list[str] = field(default_factory=list, repr=False)


def score(
    predictions: Captions | None,
    references: Captions,
    *,
    metrics: Iterable[str] | None = None,
    overlap: bool = False,
    characters: bool | None = None,
    sbert_model: str | os.PathLike[str] | None = None,
    human: bool = False,
    id_column: _Names = (),
    prediction_column: str | None = None,
    reference_column: _Names = (),
) -> Scores:
    """Corpus and per-clip scores, equal to pycocoevalcap's.

    Each side is a file, or a mapping from a clip's id to its caption or to its references. Ids
    that do not match are a `ValueError`, unless `overlap` asks to score those that do. By default
    all metrics are computed but those that need a neural model: name `fense`, `fer` or `spider_fl`
    in `metrics`, and add `sbert_sim` by naming a `sbert_model`. `characters` is for scripts without
    spaces, which need it to be True or False: with True each character counts as a word. With
    `human`, and None for the predictions, each reference is scored against its clip's others.
    The last three name the columns, where their names do not say what they hold.
    """
    wanted = _wanted(metrics, sbert_model is not None)
    if human != (predictions is None):
        raise InputError(
            "Pass either predictions, or predictions=None with human=True to score the references "
            "against each other."
        )
    clips, used = _read(
        predictions, references, overlap, id_column, prediction_column, reference_column
    )
    if characters is None and lacks_spaces(clips.references):
        raise InputError(
            "The references are in a script without spaces, so whole phrases would count as words. "
            "Score by character with --characters (characters=True); or, if the captions are "
            "already split into words, use --words (characters=False)."
        )
    outside, signed = dict(_java_metrics(os.getpid())), None
    lacks: dict[str, str] = {}
    if characters:
        why = "it knows English words, not characters"
        lacks |= {name: why for name in ENGLISH if name in wanted}
    if "sbert_sim" in wanted:
        try:
            sbert = find_sentence_model(os.fspath(sbert_model or SENTENCE_MODEL))
            outside["sbert_sim"], signed = similarity_by(sbert), sbert.signed
        except Unavailable as reason:
            lacks["sbert_sim"] = str(reason)
    models: dict[str, str] = {}
    if fluency := [name for name in FLUENCY if name in wanted and name not in lacks]:
        fense = find_fense()
        outside |= fense_parts(fense)
        lacks |= fense.lacking(fluency)
        models = fense.signed(fluency)
    split, possible = spelled_out if characters else None, set(wanted) - set(lacks)
    if human:
        kept, found = score_humans(clips.references, outside, possible, split)
        clips = _only(clips, kept)
    else:
        found = scorer_for(tuple(clips.references), split)(clips.captions, outside, possible)

    notes = list(clips.notes)
    if empty := clips.captions.count(""):
        notes.append(
            f"Empty captions score zero and are included in the corpus scores: {empty} of them"
        )
    texts = {*clips.captions, *(text for clip in clips.references for text in clip)}
    long = sum(len(text.split()) > MOST_TOKENS for text in texts)
    if long and not found.metrics.keys().isdisjoint(["spice", "spider", "spider_fl"]):
        notes.append(
            f"SPICE parses a caption of over {MOST_TOKENS} words in pieces, so its score may "
            f"differ from pycocoevalcap's: {long} of them"
        )
    if "cider_d" in found.metrics and len(set(map(frozenset, clips.references))) == 1:
        notes.append(
            "CIDEr-D is 0 because all clips have the same references, so every n-gram has an IDF "
            "of 0"
        )
    if not found.exact_tokens:
        notes.append(
            "Some captions have unusual characters and were tokenized without Java, so scores may "
            f"differ slightly from pycocoevalcap's ({found.tokenizer_lack})"
        )
    failed = list(found.failed)
    if isinstance(found.tokenizer_lack, Failed):
        failed.append("tokenizer")
    columns = found.per_clip
    tokenizer = tokenizer_name(found.exact_tokens, bool(characters))
    by_id = dict(zip(clips.ids, clips.references, strict=True))
    return Scores(
        corpus={
            name: each.corpus if (each := found.metrics.get(name)) else None for name in wanted
        },
        per_clip={
            clip: {name: column[index] for name, column in columns.items()}
            for index, clip in enumerate(clips.ids)
        },
        unavailable=found.unavailable | lacks,
        signature=sign(tokenizer, by_id, None, signed, models, human),
        notes=notes,
        columns=used,
        _failed=failed,
    )


def _read(
    predictions: Captions | None,
    references: Captions,
    overlap: bool,
    ids: _Names,
    prediction: str | None,
    reference: _Names,
) -> tuple[Joined, str]:
    """The clips, and which columns they came from."""
    ids, reference = ([each] if isinstance(each, str) else list(each) for each in (ids, reference))
    sides: dict[Role, tuple[Captions | None, list[str]]] = {
        "predictions": (predictions, [prediction] if prediction else []),
        "references": (references, reference),
    }
    files = {
        role: read_captions(_source(side), role, ReadOptions(ids=ids, captions=captions))
        for role, (side, captions) in sides.items()
        if side is not None
    }
    columns = dict.fromkeys(column for each in files.values() for column in each.columns)
    for name in (name for name in ids if column_name(name) not in columns):
        has = listed(list(map(shortened, columns)), 30)
        raise InputError(f"--id-column {name}: there is no such column. The columns are: {has}.")
    used = "; ".join(f"{role}: {each.used}" for role, each in files.items())
    if predictions is None:
        clips = _references_alone(files["references"].entries, overlap)
    else:
        try:
            clips = join(files["predictions"].entries, files["references"].entries, overlap)
        except InputError as error:
            raise InputError(
                f"{error} The columns that were read are {used}; --id-column NAME chooses another."
            ) from None
        if isinstance(_source(predictions), Path):
            _refuse_references(clips, files["predictions"], predictions)
    notes = [note.removesuffix(".") for each in files.values() for note in each.notes]
    return replace(clips, notes=notes + clips.notes), used


def _source(side: Captions) -> object:
    return Path(side).expanduser() if isinstance(side, str | os.PathLike) else side


def _refuse_references(clips: Joined, read: CaptionFile, file: object) -> None:
    """Scripts often save a clip's reference, lower-cased or not, beside the system's caption."""
    column = read.captions[0]
    spelled: Callable[[str], object] = str if column == "caption_predicted" else words
    pairs = zip(clips.captions, clips.references, strict=True)
    if clips.ids[1:] and all(spelled(own) in map(spelled, theirs) for own, theirs in pairs):
        columns = listed([*map(shortened, read.columns)], 30)
        raise InputError(
            f"Every caption under {column} in {file} equals one of its clip's references, so this "
            f"column cannot be a system's output. The columns are: {columns}. Name the right one "
            "with --prediction-column NAME, or score the references against each other with "
            "--human."
        )


def _references_alone(references: list[CaptionEntry], overlap: bool) -> Joined:
    """Checked as they are for a system that has a caption for every clip."""
    placeholders = [CaptionEntry(name, ("",), "") for name in by_clip(references)]
    return replace(join(placeholders, references, overlap), captions=[])


def _only(clips: Joined, kept: list[int]) -> Joined:
    """The clips of the human row, with what its reader must know."""
    notes = [
        *clips.notes,
        "Each reference is scored against the other references of its clip, so it has one "
        "reference fewer than a system's caption has",
    ]
    if single := len(clips.ids) - len(kept):
        notes.append(f"Clips with only one reference are left out: {single} of {len(clips.ids)}")
    ids, references = [clips.ids[i] for i in kept], [clips.references[i] for i in kept]
    return Joined(ids, [], references, notes)


def _wanted(metrics: Iterable[str] | None, sbert: bool) -> list[str]:
    known = METRICS | DIVERSITY
    named = [metrics] if isinstance(metrics, str) else list(USUAL if metrics is None else metrics)
    for name in named:
        if name not in known:
            raise InputError(f"There is no metric '{name}'. {suggest(name, known)}")
    return [name for name in known if name in named or (sbert and name == "sbert_sim")]


@cache
def _java_metrics(process: int) -> Mapping[str, Outside]:
    """Kept between calls, so a training loop starts Java once. A forked process gets its own."""
    metrics = {"meteor": Meteor(), "spice": Spice()}

    def close() -> None:
        for metric in metrics.values() if os.getpid() == process else ():
            metric.close()

    atexit.register(close)
    return metrics
