"""The loss of one batch: the captioning loss, and every term that the settings add to it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from aac.config.experiment import Experiment, components_of, effective, options_of
from aac.config.registry import AugmentSpec, LossSpec, only_with
from aac.data.batches import Sample, pad_tokens, usual_length
from aac.models.captioner import Captioner
from aac.models.encoders.base import Augmenter
from aac.models.frames import Frames, length_mask, pool, to_device
from aac.models.packing import Packing, use_quick_parts
from aac.models.seeds import drawing_from, seed_torch
from aac.training.audio_inputs import AudioInputs
from aac.training.augment.base import Examples
from aac.training.augment.chain import Augmentations
from aac.training.augment.spec_augment import spec_augment
from aac.training.hardware import Hardware
from aac.training.losses.base import Draws, ForwardPass, LossSetup, Sizes, TrainingSet
from aac.training.sampling import sampled_forward, teacher_share


class Loaded(NamedTuple):
    samples: Sequence[Sample]
    frames: list[Frames]


class Objective(nn.Module):
    """The model, together with the layers that only its training needs."""

    def __init__(
        self,
        model: Captioner,
        experiment: Experiment,
        data: TrainingSet,
        seed: int,
        hardware: Hardware,
    ) -> None:
        super().__init__()
        self.model, self.experiment, self.data, self.hardware = model, experiment, data, hardware
        self.hear = AudioInputs(model, data.features, hardware.device, hardware.accelerated)
        sizes = Sizes(model.readers[0].width, model.audio_width, data.vocabulary_size)
        setup, extra = LossSetup(experiment, data, sizes, len(model.decoders)), nn.ModuleDict()
        #: By name: each further term, and its weight if it has one.
        self._terms: dict[str, tuple[Callable[[ForwardPass], Tensor], float | None]] = {}
        for spec in components_of(experiment, LossSpec):
            seed_torch(seed, "init", spec.stream or spec.name)
            options, weight = (
                options_of(experiment, spec),
                effective(experiment).get(spec.enabled_by),
            )
            term: Callable[[ForwardPass], Tensor]
            if spec.cls:
                extra[name := f"extra_{spec.column}"] = spec.cls(sizes, **options)
                term = partial(_plugin_loss, extra[name])
            else:
                self.add_module(name := f"{spec.name}_loss", term := spec.load()(setup, **options))
            self._terms[name] = term, weight if isinstance(weight, float) else None
        self.extra = extra
        augmented = components_of(experiment, AugmentSpec)
        self.augmentations = Augmentations(experiment, seed) if augmented else None
        self._scheduled_sampling = effective(experiment).get("decoder.teacher_forcing", 1) != 1
        self._packed = bool(effective(experiment).get("train.packed"))
        for name, part in model.named_children() if self._packed else ():
            if name != "encoder":
                use_quick_parts(part)

    def load(self, batch: Sequence[Sample]) -> Loaded:
        return Loaded(batch, self.hear.load([sample.clip for sample in batch]))

    def forward(
        self, loaded: Loaded, draws: Draws, progress: float, step: int = 0
    ) -> dict[str, Tensor]:
        """`loss` and its terms. `progress` runs from 0 at a run's first `step` to 1 at its last."""
        experiment, batch = self.experiment, loaded.samples
        captions = [self.data.captions[clip][c] for clip, chosen in batch for c in chosen]
        (inputs, targets, valid), longest = self._tokens(captions), max(map(len, captions)) - 1
        counts = [len(sample.captions) for sample in batch]
        owner = torch.arange(len(batch)).repeat_interleave(torch.tensor(counts))  # (S,)
        clips, texts = torch.tensor([sample.clip for sample in batch]), self._texts(batch)
        frames, words = self._heard(loaded, inputs, valid, owner, draws, progress, step)
        with self.hardware.autocast():
            audio = self.model.fused(frames)
            if len(set(counts)) > 1:  # with equal counts the decoders share each clip's audio
                audio = [frames.select(owner) for frames in audio]
            if self._packed:
                log_p, hidden, scored = self._predict_packed(words, captions, audio, targets, valid)
            else:
                log_p, hidden = self._predict(words, longest, audio, draws.sampling, progress)
                scored = log_p, targets, valid

        passed = ForwardPass(
            log_p,
            targets,
            valid,
            hidden,
            audio,
            clips[owner],
            draws,
            read=partial(self._read, audio),
            embed_text=partial(self._embed_text, inputs, valid, draws),
            captions=texts,
            step=step,
            progress=progress,
        )
        terms = {"caption_loss": caption_loss(*scored, experiment.train.label_smoothing)}
        terms |= {name: term(passed) for name, (term, w) in self._terms.items() if w is None}
        total = torch.stack(list(terms.values())).sum()
        for name, (term, weight) in self._terms.items():
            if weight is not None:
                terms[name] = term(passed)
                total = total + weight * terms[name]
        return {"loss": total, **terms}

    def _heard(
        self,
        loaded: Loaded,
        inputs: Tensor,
        valid: Tensor,
        owner: Tensor,
        draws: Draws,
        progress: float,
        step: int,
    ) -> tuple[list[Frames], Tensor]:
        """The encoder's outputs and the decoders' input, after every augmentation."""
        settings = self.experiment.augment
        masks = partial(spec_augment, settings=settings, rng=draws.augment)
        encode = partial(self._encode, masks if settings.striped else None)
        frames = self.hear.on_device(loaded.frames)
        if self.augmentations is None or not self.training:
            return encode(frames), inputs
        examples = Examples(
            audio=frames,
            words=self.model.embed(inputs),
            tokens=inputs.clone(),
            valid=valid.clone(),
            captions=self._texts(loaded.samples),
            owner=owner.clone(),
            clips=torch.tensor([sample.clip for sample in loaded.samples]),
            step=step,
            epoch=draws.epoch,
            progress=progress,
        )
        examples = self.augmentations(examples, "features", draws)
        examples = examples.replace(audio=encode(examples.audio))
        examples = self.augmentations(examples, "outputs", draws)
        return examples.audio, examples.words

    def _texts(self, batch: Sequence[Sample]) -> tuple[str, ...]:
        texts = self.data.texts  # an estimate of memory has none
        return tuple(texts[clip][c] if texts else "" for clip, chosen in batch for c in chosen)

    def _encode(self, masks: Augmenter | None, frames: list[Frames]) -> list[Frames]:
        with self.hardware.autocast():
            return self.hear.stages(frames, masks)

    def _tokens(self, captions: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """The decoder's inputs, its targets, and which of those are real: (S, L) each."""
        lengths = torch.tensor([len(caption) - 1 for caption in captions])
        total, device = int(lengths.max()), self.hardware.device
        if self.hardware.accelerated:
            total = usual_length(total, least_step=4)
        tokens = to_device(torch.from_numpy(pad_tokens(captions, total + 1)), device)
        return tokens[:, :-1], tokens[:, 1:], length_mask(lengths, total, device)

    def _predict(
        self,
        inputs: Tensor,
        longest: int,
        audio: list[Frames],
        rng: np.random.Generator,
        progress: float,
    ) -> tuple[Tensor, list[Tensor]]:
        decoder, states = self.experiment.decoder, self.model.start(audio)
        if not self._scheduled_sampling:
            return self.model(inputs, states)
        # The draws are for the longest caption, whatever a device pads it to.
        taught = rng.random((len(inputs), longest)) < teacher_share(
            decoder.teacher_forcing, progress
        )
        taught = np.pad(taught, ((0, 0), (0, inputs.shape[1] - longest)))
        return sampled_forward(
            self.model, inputs, states, to_device(torch.from_numpy(taught), inputs.device)
        )

    @only_with("train.packed")
    def _predict_packed(
        self,
        inputs: Tensor,
        captions: Sequence[Sequence[int]],
        audio: list[Frames],
        targets: Tensor,
        valid: Tensor,
    ) -> tuple[Tensor, list[Tensor], tuple[Tensor, Tensor, Tensor]]:
        """As `_predict`, and then the arguments of `caption_loss`, packed."""
        lengths = torch.tensor([len(caption) - 1 for caption in captions])
        packing = Packing.of(lengths, inputs.shape[1], inputs.device)
        states: list[Any] = self.model.start(audio)
        for state in states:
            state.packing = packing
        log_p, hidden = self.model(inputs, states)
        scored = log_p, packing.pack(targets), packing.pack(valid)
        # Of the further terms, only a plug-in reads `log_p`.
        whole = packing.unpack(log_p) if self.extra else log_p
        return whole, list(map(packing.unpack, hidden)), scored

    def _read(
        self, audio: list[Frames], captions: Sequence[Sequence[int]]
    ) -> tuple[list[Tensor], Tensor]:
        inputs, _, valid = self._tokens(captions)
        with self.hardware.autocast():
            return self.model.read(inputs, self.model.start(audio)), valid

    def _embed_text(self, inputs: Tensor, valid: Tensor, draws: Draws) -> list[Tensor]:
        """The decoders read the captions with one empty frame, as a blind model's do."""
        empty = torch.zeros(1, 1, self.model.audio_width, device=inputs.device)
        audio = [Frames(empty, torch.ones(1, dtype=torch.long))] * len(self.model.readers)
        with drawing_from(draws.own("text")), self.hardware.autocast():  # for their dropout
            hidden = self.model.read(inputs, self.model.start(audio))
        return [pool(states.float(), valid, "mean") for states in hidden]


def _plugin_loss(term: nn.Module, step: ForwardPass) -> Tensor:
    value = term(step.batch)
    name = type(term).__name__
    if isinstance(value, int | float) and value == 0:
        return step.log_p.new_zeros(())
    if not isinstance(value, Tensor) or value.dim():
        raise TypeError(f"{name} must return a scalar tensor, such as a mean")
    if torch.is_grad_enabled() and not value.requires_grad:
        raise ValueError(
            f"{name} returned a value with no gradient, so it would change nothing. To leave the "
            "term out of a step, return the number 0"
        )
    return value


def caption_loss(log_p: Tensor, targets: Tensor, valid: Tensor, smoothing: float) -> Tensor:
    """Label-smoothed cross-entropy per real token.

    `log_p` is used as it is: `cross_entropy` would renormalise LHDFF's sum.
    """
    # log_p: (B, L, V); targets, valid: (B, L)
    of_target = log_p.gather(2, targets[:, :, None])[:, :, 0]
    per_token = -(1 - smoothing) * of_target - smoothing * log_p.mean(2)
    return (per_token * valid).sum() / valid.sum()
