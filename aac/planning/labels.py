"""What a reader of a row's numbers must know: its labels, and the notes that explain them."""

from collections.abc import Collection, Sequence
from functools import cache, partial

from aac.common.digest_cache import remembered_result
from aac.common.files import file_digest
from aac.config.chains import settings_in_effect
from aac.config.experiment import (
    Experiment,
    components_of,
    effective,
    given,
    is_neutral,
    options_of,
    selecting_metric,
    spelled,
)
from aac.config.registry import EncoderSpec, is_language_model
from aac.config.self_critical import SELECT_BY
from aac.config.settings import BY_CIDER, NONE, SCRATCH, SELF_CRITICAL
from aac.data.corpus import Corpus
from aac.planning.parents import PARTLY_UNCHECKED, UNCHECKED
from aac.reports.sources.public_corpora import corpus_key, known_corpus
from aac.stages.sources import Weights, encoders_of, plugin_is_pretrained
from aac.stages.train import TrainJob

_AUDIOSET = "encoder pretrained on AudioSet"
_PERHAPS_AUDIOSET = "encoder perhaps pretrained on AudioSet"
_THIS_CORPUS = "encoder pretrained on this corpus"
_AUDIOSET_CLASSES = 527
_LOWERED = "encoder at lr/10"

_NOTES = {
    _LOWERED: (
        "An encoder that is marked lr/10 is fine-tuned at a tenth of the learning rate lr, at "
        "which the rest of its model trains. That is a default, and was not tuned for any row. "
        "encoder.lr sets it."
    ),
    _AUDIOSET: (
        "An encoder pretrained on AudioSet has seen AudioCaps' test audio, with its class labels, "
        "because all of AudioCaps is in AudioSet's training set. Its scores are optimistic."
    ),
    _PERHAPS_AUDIOSET: (
        "Some encoders do not say what they were pretrained on. If it was AudioSet, they have "
        "seen AudioCaps' test audio, and their scores are optimistic."
    ),
    _THIS_CORPUS: (
        "An encoder that was pretrained on this corpus may have seen its validation and test "
        "clips, or their captions. That could not be checked, so its scores may be optimistic."
    ),
    PARTLY_UNCHECKED: (
        "A run behind train.init was stored without fingerprints of its training audio. No "
        "evaluation clip was found in what it did store, but that check misses source ids, "
        "excerpts and some copies, so it may still have been trained on evaluation clips. "
        "Train that run again to have it fully checked."
    ),
    UNCHECKED: (
        "A run behind train.init was stored without fingerprints of its training audio, and there "
        "are no log-mel frames to check instead, so it may have been trained on evaluation clips. "
        "Train that run again to have it checked."
    ),
}


class Labeller:
    """Some labels set a row apart only beside certain other rows, so it knows the whole sweep."""

    def __init__(
        self,
        corpus: Corpus,
        size: str,
        experiments: Sequence[Experiment],
        synthetic: Collection[str] = (),
    ) -> None:
        """`corpus` has the test split. `synthetic` names those of the sweep's corpora that are."""
        self._corpus, self._size, self._synthetic = corpus, size, synthetic
        known = known_corpus(corpus)
        self._audiocaps = corpus.has_audiocaps_ids or known == "audiocaps"
        self._names = {corpus_key(corpus.name), "audiocaps" if self._audiocaps else known}
        #: Otherwise the criterion is an axis, and in each row's name.
        self._one_criterion = (
            len({spelled(each).get(SELECT_BY, BY_CIDER) for each in experiments}) == 1
        )
        self._masks = any(each.augment.striped for each in experiments)
        self._decoders_can_be_pretrained = any(
            is_language_model(each.decoder.name) or plugin_is_pretrained(each, "decoder")
            for each in experiments
        )

    def __call__(self, training: TrainJob) -> list[str]:
        experiment, used = training.experiment, settings_in_effect(training.experiment)
        # The encoder of a self-critical run is as its parent left it.
        links = (job.experiment for job in training.chain[::-1])
        tuned = next((each for each in links if each.train.objective != SELF_CRITICAL), experiment)
        random_encoder = any(
            not (each.checkpoint or plugin_is_pretrained(experiment, "encoder"))
            for each in components_of(experiment, EncoderSpec)
            if not each.base
        )
        unmasked = not all(each.masks for each in components_of(experiment, EncoderSpec))
        random_decoder = plugin_is_pretrained(experiment, "decoder") is False
        audioset = _audioset_label(training) if self._audiocaps else None
        applies = {
            "synthetic data": self._corpus.synthetic
            or any(each.corpus in self._synthetic for job in training.chain for each in job.splits),
            "tiny size": self._size == "tiny",
            "encoder not pretrained": training.lineage.encoder_from_scratch or random_encoder,
            _AUDIOSET: audioset == _AUDIOSET,
            _PERHAPS_AUDIOSET: audioset == _PERHAPS_AUDIOSET,
            _THIS_CORPUS: not self._names.isdisjoint(_pretraining_corpora(experiment)),
            "decoder not pretrained": used.get("decoder.weights") == SCRATCH
            or (random_decoder and self._decoders_can_be_pretrained),
            "started from another run": training.chain[0].experiment.train.init != NONE,
            "encoder frozen": bool(used.get("encoder.frozen")),
            "decoder frozen": experiment.decoder.frozen,
            _LOWERED: _lowered_by_default(tuned),
            "no SpecAugment on its stored outputs": self._masks
            and bool(used.get("encoder.stored")),
            "no SpecAugment in its encoder": self._masks
            and unmasked
            and not used.get("encoder.stored"),
            "audio withheld": experiment.train.blind,
            "trained on validation too": experiment.train.merge_validation,
        }
        if self._one_criterion and effective(experiment).get(SELECT_BY, BY_CIDER) != BY_CIDER:
            metric = selecting_metric(experiment)
            criterion = (metric.heading or metric.column) if metric else "loss"
            applies[f"epoch chosen by validation {criterion}"] = True
        return [label for label, true in applies.items() if true]


def notes_on(labels: Collection[str]) -> list[str]:
    return [note for label, note in _NOTES.items() if label in labels]


def _lowered_by_default(experiment: Experiment) -> bool:
    """A learning rate that was given is among the sweep's axes or its fixed settings."""
    path = "encoder.lr"
    by_default = path in effective(experiment) and path not in given(experiment)
    return by_default and not is_neutral(experiment, path)


def _pretraining_corpora(experiment: Experiment) -> list[str]:
    """What a pretrained plug-in encoder declares. That holds only for its default weights."""
    for own in components_of(experiment, EncoderSpec):
        default = not own.weights or options_of(experiment, own)["weights"] == own.weights
        if own.cls and default and plugin_is_pretrained(experiment, "encoder"):
            return list(map(corpus_key, own.pretrained_on))
    return []


def _audioset_label(training: TrainJob) -> str | None:
    """A parent has the same encoder as its child, and the lineage says how that began."""
    experiment, weights = training.experiment, training.sources.encoder
    for spec in encoders_of(experiment, training.sources.configs):
        if corpora := _pretraining_corpora(experiment):
            return _AUDIOSET if any("audioset" in each for each in corpora) else None
        if spec.cls:
            return _PERHAPS_AUDIOSET if plugin_is_pretrained(experiment, "encoder") else None
        config = weights.config if weights else {}
        named = f"{experiment.encoder.name.rpartition('/')[2]} {config.get('_name_or_path')}"
        if "audioset" in named.lower() or len(config.get("id2label") or ()) == _AUDIOSET_CLASSES:
            return _AUDIOSET
        if not training.lineage.encoder_from_scratch:
            heard, first = spec.audioset, training.chain[0].sources.encoder
            if first and spec.audioset_by_md5:
                heard = spec.audioset_by_md5.get(_md5(first), heard)
            return {True: _AUDIOSET, None: _PERHAPS_AUDIOSET, False: None}[heard]
    return None


@cache
def _md5(weights: Weights) -> str:
    """Checkpoints are published with this digest."""
    return str(remembered_result("md5", weights.sha256, partial(file_digest, weights.path, "md5")))
