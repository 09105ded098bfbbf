"""A split's frames or encoder outputs in flat files, memory-mapped so that trials share pages."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aac.common.files import read_json, replacing, write_json

FILES = FRAMES, INDEX = "frames.f32", "index.json"
_STORED = np.dtype("<f4")


@contextmanager
def writing(
    folder: Path, files: tuple[str, str] = FILES
) -> Iterator[Callable[[int, NDArray[np.float32]], None]]:
    """Yields a function that stores a clip's (frames, bands) array. Clips may come in any order."""
    shapes: dict[int, tuple[int, ...]] = {}
    with replacing(folder / files[0]) as temporary, temporary.open("wb") as file:

        def add(clip: int, frames: NDArray[np.float32]) -> None:
            file.write(frames.astype(_STORED, copy=False).tobytes())
            shapes[clip] = frames.shape

        yield add
    index: dict[str, Any] = {"bands": shapes[0][1], "lengths": [s[0] for s in shapes.values()]}
    if list(shapes) != sorted(shapes):
        index["clips"] = list(shapes)
    write_json(folder / files[1], index)


def write_features(folder: Path, spectrograms: Iterable[NDArray[np.float32]]) -> None:
    with writing(folder) as add:
        for clip, spectrogram in enumerate(spectrograms):
            add(clip, spectrogram)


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

    def __init__(
        self,
        *folders: Path,
        held: Sequence[NDArray[np.float32]] = (),
        files: tuple[str, str] = FILES,
    ) -> None:
        """`held` are further clips, in memory."""
        self._clips: list[NDArray[np.float32]] = []
        for folder in folders:
            index = read_json(folder / files[1])
            frames = np.asarray(np.memmap(folder / files[0], _STORED, "r"))
            clips = np.split(frames.reshape(-1, index["bands"]), np.cumsum(index["lengths"])[:-1])
            self._clips += [clips[at] for at in np.argsort(index.get("clips", range(len(clips))))]
        self._clips += held
        self.lengths: NDArray[np.int64] = np.array(list(map(len, self._clips)), dtype=np.int64)

    def __len__(self) -> int:
        return len(self.lengths)

    def keep(self, clips: Sequence[int]) -> None:
        """Forget the other clips, and number these from 0."""
        self._clips, self.lengths = [self._clips[clip] for clip in clips], self.lengths[clips]

    @property
    def bands(self) -> int:
        return int(self._clips[0].shape[1])

    def fill(self, batch: NDArray[np.float32], clips: Sequence[int]) -> None:
        """Copy the clips into the rows of a (clips, frames, bands) array, with zeros behind."""
        for row, clip in zip(batch, clips, strict=True):
            row[: self.lengths[clip]] = self._clips[clip]
            row[self.lengths[clip] :] = 0


def stage_files(stage: int) -> tuple[str, str]:
    return f"stage{stage}.f32", f"stage{stage}.json"


class Encoded:
    """The stored outputs of a frozen encoder's stages, for the clips of one or more splits."""

    def __init__(self, *folders: Path) -> None:
        listed = [read_json(folder / INDEX) for folder in folders]
        self.stages = {n: Features(*folders, files=stage_files(n)) for n in listed[0]["stages"]}
        #: The lengths of the input features, so that a seed gives the same batches as on features.
        self.lengths: NDArray[np.int64] = np.concatenate([each["lengths"] for each in listed])

    def __len__(self) -> int:
        return len(self.lengths)

    def keep(self, clips: Sequence[int]) -> None:
        self.lengths = self.lengths[clips]
        for stage in self.stages.values():
            stage.keep(clips)
