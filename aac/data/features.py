"""A split's spectrograms in one flat file, memory-mapped so that trials share its pages."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aac.store.files import read_json, replacing, write_json

FILES = FRAMES, INDEX = "frames.f32", "index.json"
_STORED = np.dtype("<f4")


def write_features(folder: Path, spectrograms: Iterable[NDArray[np.float32]]) -> None:
    """Store (frames, bands) arrays one after another, holding one at a time."""
    shapes = []
    with replacing(folder / FRAMES) as temporary, temporary.open("wb") as file:
        for spectrogram in spectrograms:
            file.write(spectrogram.astype(_STORED, copy=False).tobytes())
            shapes.append(spectrogram.shape)
    write_json(folder / INDEX, {"bands": shapes[0][1], "lengths": [shape[0] for shape in shapes]})


def are_whole(folder: Path) -> bool:
    try:
        index = read_json(folder / INDEX)
        size = sum(index["lengths"]) * index["bands"] * _STORED.itemsize
        return bool((folder / FRAMES).stat().st_size == size)
    except (OSError, ValueError):
        return False


def join_features(folder: Path, parts: Sequence[Path]) -> None:
    indices = [read_json(part / INDEX) for part in parts]
    with replacing(folder / FRAMES) as temporary, temporary.open("wb") as file:
        for part in parts:
            with (part / FRAMES).open("rb") as frames:
                shutil.copyfileobj(frames, file)
    lengths = [length for index in indices for length in index["lengths"]]
    write_json(folder / INDEX, {"bands": indices[0]["bands"], "lengths": lengths})


class Features:
    """The clips of one or more splits, one split after another."""

    def __init__(self, *folders: Path, held: Sequence[NDArray[np.float32]] = ()) -> None:
        """`held` are further clips, in memory."""
        self._clips: list[NDArray[np.float32]] = []
        for folder in folders:
            index = read_json(folder / INDEX)
            frames = np.asarray(np.memmap(folder / FRAMES, _STORED, "r")).reshape(
                -1, index["bands"]
            )
            self._clips += np.split(frames, np.cumsum(index["lengths"])[:-1])
        self._clips += held
        self.lengths: NDArray[np.int64] = np.array(list(map(len, self._clips)), dtype=np.int64)

    def __len__(self) -> int:
        return len(self.lengths)

    def padded(self, clips: Sequence[int]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The clips as (clips, longest, bands) with zeros behind, and their lengths."""
        lengths = self.lengths[list(clips)]
        batch = np.zeros((len(clips), lengths.max(), self._clips[0].shape[1]), np.float32)
        for row, clip in enumerate(clips):
            batch[row, : lengths[row]] = self._clips[clip]
        return batch, lengths
