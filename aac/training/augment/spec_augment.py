"""SpecAugment, with SpecAugment++'s mixture fill (arXiv 2103.16858)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aac.config.registry import only_with
from aac.config.settings import Augment
from aac.models.frames import Frames, to_device


@only_with("augment.fill")
def spec_augment(frames: Frames, settings: Augment, rng: np.random.Generator) -> Frames:
    """Apply time and frequency masks to normalised spectrograms, within each clip's length."""
    if not settings.striped:
        return frames
    values, lengths = frames.values, frames.lengths.numpy()
    clips, total, bands = values.shape

    def moved(array: NDArray[np.generic]) -> Tensor:
        return to_device(torch.from_numpy(array), values.device)

    times = random_spans(lengths, total, settings.time_stripes, settings.time_width, rng)
    rows = random_spans(
        np.full(clips, bands), bands, settings.band_stripes, settings.band_width, rng
    )
    striped = (moved(times)[:, :, None] | moved(rows)[:, None, :]) & frames.valid[:, :, None]

    share = {"zero": 0.0, "either": 0.5, "mixture": 1.0}[settings.fill] if clips > 1 else 0.0
    mixes = rng.random(clips) < share
    other = (np.arange(clips) + rng.integers(1, max(clips, 2), clips)) % clips
    # A shorter partner repeats, so that its padding is never mixed in.
    sources = other[:, None] * total + np.arange(total) % lengths[other, None]  # (B, T)
    partner = values.flatten(0, 1).index_select(0, moved(sources.ravel())).view_as(values)
    fill = (values + partner) / 2 * moved(mixes)[:, None, None]
    return Frames(torch.where(striped, fill, values), frames.lengths)


def random_spans(
    lengths: NDArray[np.int64],
    total: int,
    count: int,
    under: int | NDArray[np.int64],
    rng: np.random.Generator,
) -> NDArray[np.bool_]:
    """(B, total): `count` spans in each row, each narrower than its `under` and than the row."""
    limits = lengths[:, None, None]
    widths = rng.integers(0, np.minimum(under, lengths)[:, None, None], (len(lengths), count, 1))
    starts = rng.integers(0, limits - widths + 1)
    positions = np.arange(total)
    return np.asarray(((positions >= starts) & (positions < starts + widths)).any(axis=1))
