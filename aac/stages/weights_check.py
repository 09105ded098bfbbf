"""Refuse weights that do not load, or that today's code no longer fits, before any work."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from aac.common.errors import InputError, cause_of, listed
from aac.common.files import read_by_clip
from aac.config.experiment import Experiment, components_of, effective, plugins_of
from aac.config.registry import STAGES, DecoderSpec
from aac.data.features import Features
from aac.data.io.audio import read_audio
from aac.data.vocabulary import Vocabulary, words
from aac.stages.assembly import (
    load_starting_weights,
    new_vocabulary,
    stored_configs,
    trained_model,
    untrained_model,
)
from aac.stages.decode import DecodeJob
from aac.stages.features import make_frontend
from aac.stages.plugin_check import check_frozen_decoder, check_plugin_encoder
from aac.stages.sources import Weights, encoders_of
from aac.stages.train import TrainJob
from aac.store.code_identity import RootCode, labels_used
from aac.store.layout import CAPTION_COLUMNS, WEIGHTS, captions_file
from aac.store.plugin_copy import with_plugin_copies
from aac.store.plugin_source import plugin_digest
from aac.store.steps import Step
from aac.training.captioning import caption_together
from aac.training.checkpoint import load_notes
from aac.training.hardware import Hardware

_CPU = Hardware(torch.device("cpu"), "fp32")
_CLIPS_CAPTIONED = 8


def check_weights(job: TrainJob, test_seconds: float = 0) -> list[str]:
    """Returns warnings."""
    experiment, sources = job.experiment, job.sources
    job = replace(job, experiment=with_plugin_copies(experiment))
    used, own = effective(experiment), plugins_of(experiment, "encoder", "decoder")
    parts = f"encoder={used.get('encoder.name')} and decoder={used['decoder.name']}"
    with _refusing(f"The tokenizer of decoder={experiment.decoder.name} does not load"):
        vocabulary = new_vocabulary(job)
    if sources.decoder:
        _check_tokenizer(job, sources.decoder, vocabulary)
    if sources.encoder:
        _check_frontend(job, sources.encoder)
    with _refusing(f"The model with {parts} cannot be built", [each.cls for each in own]):
        model = untrained_model(job, vocabulary)
        own_encoder = plugins_of(experiment, "encoder")
        warnings = check_plugin_encoder(job, model.encoder) if own_encoder else []
        if experiment.decoder.frozen:
            check_frozen_decoder(job, model, vocabulary)
    if sources.decoder and sources.decoder.name:
        from aac.stages.language_model_check import check_language_model  # loads `transformers`

        check_language_model(job, model, vocabulary, test_seconds)
    if job.parent:  # it has no weights yet, and its settings have been compared
        return warnings
    origin = f"train.init={experiment.train.init}" if sources.init else parts
    with _refusing(f"The weights of {origin} do not fit the model"):
        load_starting_weights(model, sources, vocabulary)
        if sources.init:
            refuse_unchecked_edits(sources.init.path, experiment)
            trained_model(job.experiment, sources.init.path, _CPU, sources.paths.get("decoder"))
    return warnings


def refuse_unchecked_edits(folder: Path, experiment: Experiment) -> None:
    """For weights that carry no check of their outputs, as those of format 1 do not."""
    if load_notes(folder / WEIGHTS):
        return
    record, configs = Step("train", folder).require(), stored_configs(folder)
    keyed, trained = record.inputs["settings"], record.inputs.get("code", {})
    parts = [*encoders_of(experiment, configs), *components_of(experiment, DecoderSpec)]
    labels = [STAGES["features"].label, STAGES["decode"].label]
    labels += [each.label for each in parts if not each.cls]
    settings = keyed | {"extractor" if "extractor" in configs else "hop": True}
    settings |= {f"{each.kind} plug-in": True for each in parts if each.cls}
    now = RootCode(folder.resolve().parent.parent.parent).identities
    edited = [
        k for k in labels_used(labels, settings) if "+" in now[k] and now[k] != trained.get(k)
    ]
    edited += [
        f"the plug-in {each.name}"
        for each in parts
        if each.cls and plugin_digest(each.cls) != keyed[f"{each.name}.(source)"]
    ]
    if edited:
        raise InputError(
            f"{folder} was trained before an edit to {listed(edited)}, and no reference outputs "
            "are stored with its weights, so the effect of the edit cannot be checked. Undo the "
            "edit, or train the run again."
        )


def still_holds(job: DecodeJob) -> bool:
    """Whether the current code reproduces a finished run's outputs from its weights.

    Weights without a check of their outputs must give most of some stored captions again. Other
    hardware may change a word here and there.
    """
    training, decode, test = job.training, job.training.experiment.decode, job.splits[-1]
    try:
        experiment = with_plugin_copies(training.experiment)
        base_model = training.sources.paths.get("decoder")
        model, vocabulary = trained_model(experiment, training.step.folder, _CPU, base_model)
    except InputError:
        return False
    if load_notes(training.step.folder / WEIGHTS):
        return True
    frontend, clips = make_frontend(test.frontend), test.split.clips[:_CLIPS_CAPTIONED]
    audio = (torch.from_numpy(read_audio(c.path, frontend.sample_rate, c.segment)) for c in clips)
    features = Features(held=[frontend(samples).numpy() for samples in audio])
    texts = caption_together([model], vocabulary, [features], decode)
    stored = read_by_clip(job.step.folder / captions_file(test.split.name))
    same = [stored[c.name][CAPTION_COLUMNS[1]] == t for c, t in zip(clips, texts, strict=True)]
    return fmean(same) >= 0.75


def _check_tokenizer(job: TrainJob, model: Weights, vocabulary: Vocabulary) -> None:
    """Without its files, `transformers` makes a tokenizer of the special tokens alone."""
    special, size = vocabulary.special, model.config["vocab_size"]
    marks = {special.start, special.end, *special.banned}
    captions = [caption for clip in job.captions[:100] for caption in clip if words(caption)]
    if None in marks or all(marks.issuperset(vocabulary.encode(text)) for text in captions):
        problem = "is missing, lacks its start and end tokens, or knows no word of the captions"
    elif len(vocabulary) > size:
        problem = f"has {len(vocabulary)} tokens, but the model's vocabulary has only {size}"
    else:
        return
    raise InputError(
        f"The tokenizer in {model.path} {problem}. Save the model's own tokenizer in that folder."
    )


def _check_frontend(job: TrainJob, model: Weights) -> None:
    described = job.train[0].frontend
    if not isinstance(described, Mapping):
        return
    with _refusing(f"The feature extractor in {model.path} does not work"):
        frontend = make_frontend(described)
        bands = frontend(torch.zeros(frontend.sample_rate // 10)).shape[1]
    if bands != (needed := model.config.get("num_mel_bins", bands)):
        raise InputError(
            f"The feature extractor in {model.path} gives {bands} mel bands, but the model expects "
            f"{needed}. Save the model's own feature extractor in that folder."
        )


@contextmanager
def _refusing(problem: str, plugins: Sequence[type] = ()) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # torch, transformers and plug-ins raise unrelated types
        cause = " ".join(cause_of(error).split())[:400].rstrip(".")
        remedy = "Check that the files are complete and belong to this model."
        modules = {each.__module__ for each in plugins}
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") in modules:
                remedy = f"See {frame.f_code.co_filename}, line {line}."
        raise InputError(f"{problem}: {cause}. {remedy}") from error
