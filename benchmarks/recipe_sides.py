"""Both sides of the 2024 recipe's comparisons, on made-up ConvNeXt outputs with Clotho's counts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aac.config.experiment import Experiment, resolve
from aac.config.runtime import Runtime
from aac.config.settings import SCRATCH
from aac.data.batches import Sample
from aac.data.features import Encoded, Features
from aac.data.vocabulary import Vocabulary
from aac.models.captioner import Captioner
from aac.models.frames import Frames, join
from aac.training.captioning import rules_of, search_batches
from aac.training.hardware import claim_hardware, cuda_modes
from aac.training.losses.base import TrainingSet
from aac.training.trainer import CaptionTrainer
from benchmarks import baseline_2024 as plain
from benchmarks.product_side import runtime_on
from benchmarks.workload import TRAIN_CLIPS, WORDS, Scale, texts

#: A step of the optimiser accumulates so many batches, each of so many clips.
BATCHES, BATCH = 8, 64
#: ConvNeXt-Tiny gives 94 frames for 30 s.
FRAMES_PER_TENTH = 94 / 300
_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
_VOCABULARY = Vocabulary.of([WORDS])


def recipe(**settings: object) -> Experiment:
    stored = {"encoder.weights": SCRATCH, "encoder.stored": True}
    return resolve("paper", {"preset": "cnext_trans"}, stored, settings)


def made_up_clips(scale: Scale, count: int) -> tuple[list[Tensor], list[list[int]]]:
    """Encoder outputs, which are views of one array, and a caption for each."""
    frames = [max(1, round(tenths * FRAMES_PER_TENTH)) for tenths in scale.lengths(count)]
    noise = torch.randn(count + frames[-1], plain.CHANNELS, generator=torch.manual_seed(0))
    captions = [_VOCABULARY.encode(text) for (text,) in texts(count, 1)]
    return [noise[at : at + length] for at, length in enumerate(frames)], captions


class _Held(Encoded):
    def __init__(self, clips: Sequence[Tensor], stage: int) -> None:
        self.stages = {stage: Features(held=[clip.numpy() for clip in clips])}
        self.lengths = self.stages[stage].lengths


class Training:
    """It times the step whose clips are nearest to an epoch's mean length."""

    def __init__(self, scale: Scale, batch: int, runtime: Runtime, precision: str) -> None:
        experiment = recipe(**{"train.batch_size": batch})
        model = Captioner(experiment, len(_VOCABULARY), 0)
        clips, captions = made_up_clips(scale, TRAIN_CLIPS)
        held = _Held(clips, model.fusion.blocks[0])
        data = TrainingSet(held, [[caption] for caption in captions], len(_VOCABULARY))
        hardware = claim_hardware(runtime, precision)
        self._trainer = CaptionTrainer(model, experiment, data, 0, hardware)
        whole = [step for step in self._trainer.batches(0) if len(step) == BATCHES * batch]

        def off_the_mean(step: Sequence[Sample]) -> float:
            return abs(held.lengths[[each.clip for each in step]].mean() - held.lengths.mean())

        self._step = min(whole, key=off_the_mean)

    def step(self) -> None:
        self._trainer.run_steps(0, [self._step])


class PlainTraining:
    def __init__(self, scale: Scale, batch: int, device: str, precision: str) -> None:
        self._model, self._half = plain.Model(len(_VOCABULARY)).to(device), _HALF.get(precision)
        self._optimizer = plain.make_optimizer(self._model)
        clips, captions = made_up_clips(scale, TRAIN_CLIPS)
        drawn = np.random.default_rng(0).permutation(TRAIN_CLIPS)[: BATCHES * batch]
        # Ahead of the timing: a DataLoader's workers would do this beside the steps.
        self._batches = [
            plain.collate([clips[at] for at in own], [captions[at] for at in own])
            for own in np.split(drawn, BATCHES)
        ]

    def step(self) -> None:
        plain.train_step(self._model, self._optimizer, self._batches, self._half)


def decoder_only(words: int) -> Captioner:
    return Captioner(recipe(blind=True), words, 0)


class Beam:
    def __init__(self, given: Path, device: str) -> None:
        stored, audio = torch.load(given, weights_only=True)
        self._model = decoder_only(len(_VOCABULARY)).eval()
        self._model.load_state_dict(stored)
        claim_hardware(runtime_on(device)).place(self._model)
        clips = [Frames(clip[None].to(device), torch.tensor([len(clip)])) for clip in audio]
        self._heard = [[join(clips[at : at + 32])] for at in range(0, len(clips), 32)]

    def search(self) -> list[list[int]]:
        settings = recipe().decode
        limits = settings.beam, settings.max_tokens, rules_of(settings, _VOCABULARY)
        with cuda_modes(tf32=False):
            return list(search_batches(self._model, self._heard, Vocabulary.special, *limits))


class PlainBeam:
    def __init__(self, given: Path, device: str) -> None:
        stored, clips = torch.load(given, weights_only=True)
        self._model = plain.Model(len(_VOCABULARY))
        self._model.load_state_dict(self._model.state_dict() | stored)
        self._model.to(device).eval()
        self._only_once = torch.ones(len(_VOCABULARY), dtype=torch.bool, device=device)
        # Every so many clips, so that a batch has a random one's range of lengths.
        self._count, batches = len(clips), -(-len(clips) // BATCH)
        self._batches = [
            [part.to(device) for part in plain.collate(clips[at::batches], [[0]])[:2]]
            for at in range(batches)
        ]

    def search(self) -> list[list[int]]:
        found: list[list[int]] = [[]] * self._count
        for at, (audio, lengths) in enumerate(self._batches):
            found[at :: len(self._batches)] = plain.beam(
                self._model, audio, lengths, self._only_once
            )
        return found
