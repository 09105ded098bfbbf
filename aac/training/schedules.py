"""Learning rates as plain functions of the step, so a resumed run has no schedule to restore."""

import math

from torch.optim import Optimizer

from aac.config.settings import Train


def warm_cosine(step: int, warmup: int, total: int) -> float:
    """The share of the peak learning rate at `step` (from 0): linear warm-up, cosine decay."""
    if step < warmup:
        return (step + 1) / warmup
    return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2


def caption_rate(settings: Train, step: int, steps_per_epoch: int) -> float:
    warmup = settings.warmup_epochs * steps_per_epoch
    if step < warmup or settings.schedule == "cosine":
        return settings.lr * warm_cosine(step, warmup, settings.epochs * steps_per_epoch)
    if settings.schedule == "epoch_cosine":
        epoch = step // steps_per_epoch
        return settings.lr * warm_cosine(epoch, settings.warmup_epochs, settings.epochs)
    if settings.schedule == "constant":
        return settings.lr
    return settings.lr * 0.1 ** ((step - warmup) // (settings.step_epochs * steps_per_epoch))


def set_rate(optimizer: Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group.get("lr_scale", 1)
