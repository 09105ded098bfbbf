"""Train a captioner an epoch at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from aac.config.experiment import Experiment
from aac.data.batches import Sample, pad_tokens, samples, shuffled_batches
from aac.data.features import Features
from aac.data.vocabulary import PAD
from aac.models.captioner import Captioner
from aac.models.panns import Augmenter
from aac.models.seeds import numpy_stream, seed_torch
from aac.training.augment import spec_augment
from aac.training.captioning import load_frames
from aac.training.checkpoint import prefixed, section
from aac.training.hardware import Hardware
from aac.training.losses import ProxyLoss, caption_loss
from aac.training.schedules import caption_rate, set_rate


@dataclass(frozen=True)
class TrainingSet:
    features: Features
    #: By clip, then caption: its tokens from start to end.
    captions: Sequence[Sequence[Sequence[int]]]
    #: (clips, width), where λ > 0.
    proxies: Tensor | None = None


class CaptionTrainer:
    """An epoch's randomness comes from the seed and its number, so `state` holds none."""

    def __init__(
        self,
        model: Captioner,
        experiment: Experiment,
        data: TrainingSet,
        seed: int,
        hardware: Hardware,
    ) -> None:
        self.model, self.experiment, self.data = model, experiment, data
        self.seed, self.hardware = seed, hardware
        self.parts = nn.ModuleDict({"model": model})
        if data.proxies is not None:
            seed_torch(seed, "init", "projection")
            self.parts["proxy_loss"] = ProxyLoss(
                experiment.proxy,
                len(model.decoders),
                experiment.decoder.width,
                data.proxies.shape[1],
            )
        hardware.place(self.parts)
        self.trained = [weight for weight in self.parts.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.Adam(self.trained, fused=hardware.device.type == "cuda")
        self.scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )
        self.samples = samples([len(clip) for clip in data.captions], experiment.train.all_captions)

    def run_epoch(self, epoch: int) -> dict[str, float]:
        """Train epoch `epoch` (from 0), and return its mean losses and its last rate."""
        settings = self.experiment.train
        lengths = self.data.features.lengths[[sample.clip for sample in self.samples]]
        order = numpy_stream(self.seed, "order", epoch)
        batches = shuffled_batches(lengths, settings.batch_size, order)
        stripes = numpy_stream(self.seed, "augment", epoch)
        augment = partial(spec_augment, settings=self.experiment.augment, rng=stripes)
        seed_torch(self.seed, "dropout", epoch)
        self.parts.train()
        totals: dict[str, Tensor] = {}
        for step, batch in enumerate(batches, start=epoch * len(batches)):
            rate = caption_rate(settings, step, len(batches))
            losses = self.losses([self.samples[index] for index in batch], augment)
            self._update(losses["loss"], rate)
            totals = {name: loss.detach() + totals.get(name, 0) for name, loss in losses.items()}
        means = {name: float(total) / len(batches) for name, total in totals.items()}
        if not math.isfinite(means["loss"]):
            raise FloatingPointError(
                f"the loss became {means['loss']} in epoch {epoch + 1}; try a lower lr"
            )
        return means | {"lr": rate}

    def losses(self, batch: Sequence[Sample], augment: Augmenter | None) -> dict[str, Tensor]:
        device = self.hardware.device
        captions = [self.data.captions[clip][c] for clip, chosen in batch for c in chosen]
        tokens = torch.from_numpy(pad_tokens(captions)).to(device, non_blocking=True)  # (S, L)
        counts = [len(sample.captions) for sample in batch]
        owner = torch.arange(len(batch)).repeat_interleave(torch.tensor(counts))  # (S,)
        clips = [sample.clip for sample in batch]
        with self.hardware.autocast():
            audio = self.model.encode(load_frames(self.data.features, clips, device), augment)
            if len(set(counts)) > 1:  # with equal counts the decoders share each clip's audio
                audio = [frames.select(owner) for frames in audio]
            log_p, hidden = self.model(tokens[:, :-1], self.model.start(audio))
        targets = tokens[:, 1:]
        valid = targets != PAD
        words = caption_loss(log_p, targets, valid, self.experiment.train.label_smoothing)
        if self.data.proxies is None:
            return {"loss": words, "caption_loss": words}
        proxies = self.data.proxies[clips][owner].to(device, non_blocking=True)
        distance = self.parts["proxy_loss"](hidden, valid, proxies)
        total = words + self.experiment.proxy.weight * distance
        return {"loss": total, "caption_loss": words, "proxy_loss": distance}

    def _update(self, loss: Tensor, rate: float) -> None:
        set_rate(self.optimizer, rate)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.trained, self.experiment.train.gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def state(self) -> dict[str, Tensor]:
        """All that the next epoch depends on."""
        tensors = prefixed("parts", self.parts.state_dict())
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= prefixed(f"adam/{index}", moments)
        scaler = {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return tensors | prefixed("scaler", scaler)

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.parts.load_state_dict(section("parts", tensors))
        adam = self.optimizer.state_dict()
        for index, weight in enumerate(self.trained):
            if moments := section(f"adam/{index}", tensors):
                # Each moment takes its weight's memory layout again, as in an unbroken run.
                adam["state"][index] = {
                    name: saved if name == "step" else torch.empty_like(weight).copy_(saved)
                    for name, saved in moments.items()
                }
        self.optimizer.load_state_dict(adam)
        if scaler := section("scaler", tensors):
            self.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})
