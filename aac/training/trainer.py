"""Train a captioner an epoch at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from aac.config.experiment import Experiment
from aac.config.settings import SELF_CRITICAL
from aac.data.batches import (
    Sample,
    balanced_clips,
    micro_batches,
    one_caption_each,
    samples,
    shuffled_batches,
)
from aac.models.captioner import Captioner
from aac.models.seeds import numpy_stream, seed_torch
from aac.training.accumulation import BatchShare, shares, weighted
from aac.training.activation_checkpointing import checkpoint_activations
from aac.training.checkpoint import prefixed, section
from aac.training.hardware import Hardware
from aac.training.loading import prefetched
from aac.training.losses.base import Draws, TrainingSet
from aac.training.objective import Loaded, Objective
from aac.training.optimizers import make_optimizer
from aac.training.schedules import caption_rate, set_rate
from aac.training.self_critical import SelfCriticalObjective
from aac.training.step_reporter import StepReporter

#: Blocks share their code, and each width of each model that a worker trains is one more version.
_VERSIONS = 256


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
        kind = SelfCriticalObjective if experiment.train.objective == SELF_CRITICAL else Objective
        self.objective = kind(model, experiment, data, seed, hardware)
        hardware.place(self.objective, trains=True)
        if hardware.compile:
            compile_blocks(model)
        self.trained = [weight for weight in self.objective.parameters() if weight.requires_grad]
        self.optimizer = make_optimizer(self.trained, model, experiment)
        self.scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )

    def checkpoint_activations(self) -> None:
        """From now on, steps take less memory and more time, and give the same result."""
        checkpoint_activations(self.model, self.hardware.compile)

    def batches(self, epoch: int) -> list[list[Sample]]:
        """The samples of each step of the optimiser, with all that it accumulates."""
        settings, counts = self.experiment.train, list(map(len, self.data.captions))
        clips: Sequence[int] = range(len(counts))
        if settings.balanced and (added := self.data.added):
            rng_for = partial(numpy_stream, self.seed, "corpora")
            clips = balanced_clips(len(counts) - added, added, epoch, rng_for)
            counts = [counts[clip] for clip in clips]
        if settings.one_caption:
            chosen = one_caption_each(counts, numpy_stream(self.seed, "captions", epoch))
        else:
            chosen = samples(counts, settings.all_captions)
        chosen = [Sample(clips[place], captions) for place, captions in chosen]
        lengths = self.data.features.lengths[[sample.clip for sample in chosen]]
        size = settings.batch_size * settings.accumulation_steps
        batches = shuffled_batches(lengths, size, numpy_stream(self.seed, "order", epoch))
        return [[chosen[index] for index in batch] for batch in batches]

    def run_epoch(self, epoch: int, val_loss: float | None = None) -> dict[str, float]:
        """Train epoch `epoch` (from 0), and return its mean losses and its last learning rate.

        `val_loss` is the last epoch's, for the progress line.
        """
        batches = self.batches(epoch)
        totals, rate = self.run_steps(epoch, batches, val_loss)
        means = {name: float(total) / len(batches) for name, total in totals.items()}
        if not math.isfinite(means["loss"]):
            raise FloatingPointError(
                f"the loss became {means['loss']} in epoch {epoch + 1}; try a lower lr"
            )
        return means | {"lr": rate}

    def run_steps(
        self, epoch: int, batches: Sequence[Sequence[Sample]], val_loss: float | None = None
    ) -> tuple[dict[str, Tensor], float]:
        """Return the summed losses and the last learning rate, without synchronising the device."""
        settings, objective = self.experiment.train, self.objective
        draws, last = Draws.of(self.seed, epoch), max(1, settings.epochs * len(batches) - 1)
        seed_torch(self.seed, "dropout", epoch)
        objective.train()
        totals: dict[str, Tensor] = {}
        ready = prefetched(self._load, batches, self.hardware.device)
        report = StepReporter(
            epoch + 1, settings.epochs, len(batches), self.hardware.device, val_loss
        )
        with self.hardware.stepping():
            for step, parts in enumerate(ready, start=epoch * len(batches)):
                rate = caption_rate(settings, step, len(batches))
                self.optimizer.zero_grad()  # first, so that the activations can take their memory
                for part, share in parts:
                    losses = weighted(objective(part, draws, step / last, step), share)
                    self._backward(losses["loss"])
                    totals = {name: v.detach() + totals.get(name, 0) for name, v in losses.items()}
                self._update(rate)
                report(totals["loss"])
        return totals, rate

    def _load(self, batch: Sequence[Sample]) -> list[tuple[Loaded, BatchShare]]:
        parts = micro_batches(batch, self.experiment.train.batch_size)
        loaded = map(self.objective.load, parts)
        return list(zip(loaded, shares(parts, self.data.captions), strict=True))

    def _backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def _update(self, rate: float) -> None:
        set_rate(self.optimizer, rate)
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.trained, self.experiment.train.gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def state(self) -> dict[str, Tensor]:
        """All that the next epoch depends on."""
        fixed = self._fixed()
        changing = {k: v for k, v in self.objective.state_dict().items() if k not in fixed}
        tensors = prefixed("objective", changing)
        for index, weight in enumerate(self.trained):
            tensors |= prefixed(f"adam/{index}", self.optimizer.state.get(weight, {}))
        scaler = {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return tensors | prefixed("scaler", scaler)

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.objective.load_state_dict(self._fixed() | section("objective", tensors))
        adam = self.optimizer.state_dict()
        grouped = (weight for group in self.optimizer.param_groups for weight in group["params"])
        places = {weight: place for place, weight in enumerate(grouped)}
        for index, weight in enumerate(self.trained):
            if moments := section(f"adam/{index}", tensors):
                # Each moment takes its weight's memory layout again, as in an unbroken run.
                adam["state"][places[weight]] = {
                    name: saved if name == "step" else torch.empty_like(weight).copy_(saved)
                    for name, saved in moments.items()
                }
        self.optimizer.load_state_dict(adam)
        if scaler := section("scaler", tensors):
            self.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})

    def _fixed(self) -> dict[str, Tensor]:
        return {f"model.{name}": tensor for name, tensor in self.model.fixed().items()}


def compile_blocks(model: nn.Module) -> None:
    """Compile each block for training. Weight names and decoding are unchanged."""
    torch._dynamo.config.recompile_limit = _VERSIONS
    # Checkpointing runs a block twice, and both runs must find the same version of it.
    torch._C._dynamo.eval_frame._set_lru_cache(False)  # type: ignore[attr-defined]
    for module in model.modules():
        if type(module).__module__.startswith("aac.") and (region := getattr(module, "region", "")):
            setattr(module, region, _in_training(module, getattr(module, region)))


def _in_training(module: nn.Module, plain: Callable[..., Any]) -> Callable[..., Any]:
    # With torch's own generator, a seed gives the dropout that it gives without compiling.
    compiled = torch.compile(plain, dynamic=True, options={"fallback_random": True})
    return lambda *given: (compiled if module.training else plain)(*given)
