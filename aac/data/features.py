"""A split's spectrograms in one flat file, memory-mapped so that trials share its pages."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aac.store.files import read_json, replacing, write_json

FILES = FRAMES, INDEX = "frames.f32", "index.json"
_STORED = np.dtype("<f4")


def write_features(folder: Path, spectrograms: Iterable[NDArray[np.float32]], bands: int) -> None:
    """Store (frames, bands) arrays one after another, holding one at a time."""
    lengths = []
    with replacing(folder / FRAMES) as temporary, temporary.open("wb") as file:
        for spectrogram in spectrograms:
            file.write(spectrogram.astype(_STORED, copy=False).tobytes())
            lengths.append(len(spectrogram))
    write_json(folder / INDEX, {"bands": bands, "lengths": lengths})


class Features:
    def __init__(self, folder: Path) -> None:
        index = read_json(folder / INDEX)
        self.lengths: NDArray[np.int64] = np.array(index["lengths"], dtype=np.int64)
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._frames = np.memmap(folder / FRAMES, _STORED, "r").reshape(-1, index["bands"])

    def __len__(self) -> int:
        return len(self.lengths)

    def padded(self, clips: Sequence[int]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The clips as (clips, longest, bands) with zeros behind, and their lengths."""
        lengths = self.lengths[list(clips)]
        batch = np.zeros((len(clips), lengths.max(), self._frames.shape[1]), np.float32)
        for row, (start, length) in enumerate(zip(self._starts[list(clips)], lengths, strict=True)):
            batch[row, :length] = self._frames[start : start + length]
        return batch, lengths
