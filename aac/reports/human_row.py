"""The human score on a sweep's test split: each reference against its clip's others."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from aac.common.errors import InputError
from aac.data.vocabulary import spelled_out
from aac.metrics.fense import fense_parts
from aac.metrics.fense_models import find_fense
from aac.metrics.human import score_humans
from aac.metrics.meteor import Meteor
from aac.metrics.names import FLUENCY
from aac.metrics.sbert import find_sentence_model, similarity_by
from aac.metrics.score import Outside, Unavailable
from aac.metrics.spice import Spice
from aac.reports.layout.audience import aside
from aac.reports.rows import HEADINGS, SweepRows, heading
from aac.reports.sources.clips import clips_folder, read_clips
from aac.store.layout import parses_folder
from aac.store.manifest import Manifest


def with_human_row(sweep: SweepRows, root: Path, manifests: list[Manifest]) -> SweepRows:
    """Add the human row, with each built-in metric that the sweep's runs have."""
    settings = [each.settings for manifest in manifests for each in manifest.configurations]
    tokens = {each.get("train.tokens", "words") for each in settings}
    if len({manifest.clips for manifest in manifests}) > 1 or len(tokens) > 1:
        raise InputError(
            f"The rows of {sweep.title} were scored on different clips or tokens, so no one human "
            "row fits them. Report them apart, or leave --human out."
        )
    if not (clips := read_clips(clips_folder(root, manifests[0].clips))):
        raise InputError(
            f"--human needs the test references of {sweep.title}, which are not under runs/clips. "
            "Run the sweep's command again: that stores them and trains nothing."
        )
    wanted = HEADINGS.keys() & set(sweep.reported_scores)
    models = {str(each["score.sbert_model"]) for each in settings if "score.sbert_model" in each}
    with closing(Meteor()) as meteor, closing(Spice(parses_folder(root))) as spice:
        outside: dict[str, Outside] = {"meteor": meteor, "spice": spice}
        outside["sbert_sim"] = lambda *texts: _similarity(models)(*texts)
        if not wanted.isdisjoint(FLUENCY):
            outside |= fense_parts(find_fense())
        split = spelled_out if tokens == {"characters"} else None
        kept, found = score_humans(list(clips.references.values()), outside, wanted, split)
    notes: list[str] = [
        aside(f"The human row lacks {heading(m)}: {why}.") for m, why in found.unavailable.items()
    ]
    if len(kept) < len(clips.references):
        notes.append(
            f"The human row is of the {len(kept)} of {len(clips.references)} test clips that have "
            "two or more references."
        )
    human = {metric: score.corpus for metric, score in found.metrics.items()}
    return replace(sweep, human=human, notes=[*sweep.notes, *notes])


def _similarity(models: set[str]) -> Outside:
    if len(models) != 1:
        raise Unavailable("the rows were scored by different sentence models")
    return similarity_by(find_sentence_model(next(iter(models))))
