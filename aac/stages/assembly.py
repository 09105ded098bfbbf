"""A run's vocabulary and model: as they are before its first step, or as it stored them."""

from __future__ import annotations

from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from aac.common.errors import InputError
from aac.common.files import read_json
from aac.common.hub import BASE_MODEL
from aac.common.shared_disk import exists
from aac.config.experiment import Experiment
from aac.data.features import Features
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.models.seeds import preserved_generators, seed_torch
from aac.stages.features import Frontend, frontend_of, make_frontend
from aac.stages.sources import Sources
from aac.store.layout import CONFIGS, PROXIES, VOCABULARY, WEIGHTS
from aac.training.audio_inputs import AudioInputs
from aac.training.checkpoint import load_tensors
from aac.training.hardware import Hardware, cuda_modes
from aac.training.losses.base import TrainingSet
from aac.training.trainer import CaptionTrainer
from aac.training.transfer import fill_with_word2vec, initialise_from

if TYPE_CHECKING:
    from aac.stages.train import TrainJob

#: Relative and absolute. Far above the rounding of other hardware in fp32.
TOLERANCE = 2e-3
_SECONDS, _TOKENS, _KEPT = (2.0, 1.3), 5, 8


def new_vocabulary(job: TrainJob) -> Vocabulary:
    if (language_model := job.sources.decoder) is None:
        return Vocabulary.of(job.captions, job.experiment.train.characters)
    from aac.data.subwords import Subwords

    prompt = job.experiment.decoder.prompt if language_model.name else None
    return Subwords.of_model(language_model.path, language_model.config["vocab_size"], prompt)


def untrained_model(job: TrainJob, vocabulary: Vocabulary | None = None) -> Captioner:
    size = len(new_vocabulary(job) if vocabulary is None else vocabulary)
    return Captioner(job.experiment, size, job.seed, job.sources.configs, job.sources.paths)


def load_starting_weights(
    model: Any, sources: Sources, vocabulary: Vocabulary, align: bool = False
) -> None:
    """Load the weights of the run in `train.init`, or else those of each pretrained part."""
    if (init := sources.init) is not None:
        trained, tokens = load_tensors(init.path / WEIGHTS)[0], stored_vocabulary(init.path).tokens
        initialise_from(model, trained, tokens, vocabulary.tokens, align)
        return
    if sources.encoder is not None:
        model.encoder.load(sources.encoder.path)
    if sources.decoder is not None:
        for decoder in model.decoders:
            decoder.load(sources.decoder.path)


def new_model(job: TrainJob, vocabulary: Vocabulary) -> Captioner:
    model = untrained_model(job, vocabulary)
    word2vec = job.experiment.decoder.embedding == "word2vec"
    if word2vec and isinstance(model.embedding, nn.Embedding):
        captions = list(chain(*vocabulary.encode_clips(job.captions)))
        fill_with_word2vec(model.embedding, captions, job.seed)
    load_starting_weights(model, job.sources, vocabulary, align=word2vec)
    return model


def make_trainer(job: TrainJob, vocabulary: Vocabulary, hardware: Hardware) -> CaptionTrainer:
    proxies = load_tensors(job.proxy.step.folder / PROXIES)[0]["proxies"] if job.proxy else None
    features = job.train[0].open(*job.train[1:])
    starts = accumulate((len(each.whole.clips) for each in job.splits), initial=0)
    features.keep(
        [at + n for at, each in zip(starts, job.splits, strict=False) for n in each.places]
    )
    own = sum(len(each.places) for each in job.splits if each.corpus == job.splits[0].corpus)
    texts = job.captions
    captions = vocabulary.encode_clips(texts)
    data = TrainingSet(
        features, captions, len(vocabulary), proxies, texts, len(texts) - own, vocabulary
    )
    return CaptionTrainer(new_model(job, vocabulary), job.experiment, data, job.seed, hardware)


def trained_model(
    experiment: Experiment, folder: Path, hardware: Hardware, base_model: Path | None = None
) -> tuple[Captioner, Vocabulary]:
    """Load a run's model, and refuse it unless it reproduces its stored reference outputs.

    `base_model` is where the language model of an `hf:` decoder is now.
    """
    vocabulary, configs = stored_vocabulary(folder), stored_configs(folder)
    if base_model and BASE_MODEL in configs:
        configs[BASE_MODEL]["place"] = str(base_model)
    weights, notes = load_tensors(folder / WEIGHTS)
    remedy = (
        "Undo your edits to aac's source and to the run's plug-ins, use the version of aac-sweep "
        "that trained it, or train it again."
    )
    with preserved_generators():
        model = Captioner(experiment, len(vocabulary), 0, configs)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit the model that the current code builds. {remedy}"
        ) from error
    hardware.place(model)
    frontend = frontend_of(experiment, configs)
    if notes and not agree(probe(model, vocabulary, frontend), notes["outputs"]):
        raise InputError(
            f"With the current code, the weights in {folder} no longer give the outputs that they "
            f"gave when they were trained. {remedy}"
        )
    return model, vocabulary


def stored_configs(folder: Path) -> dict[str, Any]:
    return read_json(folder / CONFIGS) if exists(folder / CONFIGS) else {}


def stored_vocabulary(folder: Path) -> Vocabulary:
    stored = read_json(folder / VOCABULARY)
    if isinstance(stored, list):
        return Vocabulary(stored)
    if "characters" in stored:
        return Vocabulary(stored["characters"], characters=True)
    from aac.data.subwords import Subwords

    return Subwords(stored)


@torch.no_grad()
def probe(
    model: Captioner, vocabulary: Vocabulary, described: Frontend, seed: int = 0
) -> list[float]:
    """Reference outputs for a fixed waveform: encoded audio and some words' log-probabilities.

    A caption is read both whole, as in training, and word by word, as in a beam search.
    """
    frontend, device = make_frontend(described), next(model.parameters()).device
    # NumPy promises this generator's numbers for ever. Noise leaves no band silent.
    noise, clips = np.random.RandomState(0), []
    for seconds in _SECONDS:
        times = np.arange(round(seconds * frontend.sample_rate)) / frontend.sample_rate
        samples = 0.3 * np.sin(3000 * times**2) + noise.uniform(-0.1, 0.1, len(times)) * (1 + times)
        clips.append(frontend(torch.from_numpy(samples).float()).numpy())
    inputs = AudioInputs(model.eval(), Features(held=clips), device)
    words = torch.linspace(0, len(vocabulary) - 1, _KEPT).long().to(device)
    tokens = words[-_TOKENS:].repeat(len(clips), 1)
    tokens[:, 0] = vocabulary.special.start
    with preserved_generators(), cuda_modes(tf32=False):
        seed_torch(seed, "output check")
        audio = inputs(inputs.load(range(len(clips))))
        whole, states = model(tokens, model.start(audio))[0], model.start(audio)
        stepwise = [model(column, states)[0] for column in tokens.split(1, dim=1)][-1]
    found = [(a.values * a.valid[:, :, None]).sum(1)[:, :_KEPT] / a.valid.shape[1] for a in audio]
    found += [whole[:, :, words], stepwise[:, :, words]]
    return torch.cat([each.flatten() for each in found]).tolist()


def agree(found: list[float], stored: list[float]) -> bool:
    return len(found) == len(stored) and np.allclose(found, stored, TOLERANCE, TOLERANCE)
