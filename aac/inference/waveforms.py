"""The clips that a loaded model is given, as files or as arrays, at the model's sample rate."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from aac.common.errors import InputError
from aac.config.fields import Spec
from aac.data.io.audio import MAX_SECONDS, AudioError, Samples, read_audio

#: One clip: an audio file, or a mono waveform.
Audio = str | os.PathLike[str] | NDArray[Any] | Tensor
_Label = TypeVar("_Label")

#: Audio is captioned in groups of about this length, so memory does not grow with its amount.
_GROUP_SECONDS = 960
#: As for files: beyond this a spectrogram overflows.
_LOUDEST = 1e12
_SAMPLE_RATE = Spec(32_000, "", low=1000, high=1_000_000)
_WHAT = "A clip is an audio file's path, or a waveform as a NumPy array or a tensor"


def is_one_clip(audio: object) -> bool:
    return isinstance(audio, str | os.PathLike | np.ndarray | Tensor)


def listed_clips(audio: Audio | Iterable[Audio], sample_rate: int | None) -> list[Path | Samples]:
    """Checked as far as is possible without reading a file."""
    clips = list(audio) if isinstance(audio, Iterable) and not is_one_clip(audio) else [audio]
    found = [_file(c) if isinstance(c, str | os.PathLike) else _waveform(c) for c in clips]
    if waveforms := [each for each in found if not isinstance(each, Path)]:
        if sample_rate is None:
            raise InputError("A waveform needs its sample rate, as in sample_rate=44100.")
        if max(map(len, waveforms)) > MAX_SECONDS * _checked_rate(sample_rate):
            raise InputError(f"A waveform is longer than {MAX_SECONDS} s. Cut it into clips.")
    elif found and sample_rate is not None:
        raise InputError(
            "sample_rate is for waveforms only, because an audio file stores its own sample rate. "
            "Leave it out."
        )
    return found


def samples_of(clip: Path | Samples, sample_rate: int | None, wanted: int) -> Samples:
    """A waveform is resampled as a file with the same samples would be."""
    if isinstance(clip, Path):
        try:
            return read_audio(clip, wanted)
        except AudioError as error:
            raise InputError(f"{clip} cannot be used: {error}.") from None
    if (given := _checked_rate(sample_rate)) == wanted:
        return clip
    import soxr

    return soxr.resample(clip, given, wanted, "HQ")


def in_groups(
    clips: Iterable[tuple[_Label, Samples]], sample_rate: int
) -> Iterator[list[tuple[_Label, Samples]]]:
    """Group clips so that each group's padded length stays within a memory limit."""
    group: list[tuple[_Label, Samples]] = []
    longest = 0
    for label, samples in clips:
        if group and max(longest, len(samples)) * (len(group) + 1) > _GROUP_SECONDS * sample_rate:
            yield group
            group, longest = [], 0
        group.append((label, samples))
        longest = max(longest, len(samples))
    if group:
        yield group


def _checked_rate(sample_rate: int | None) -> int:
    return int(_SAMPLE_RATE.check("sample_rate", sample_rate))


def _file(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if os.fspath(name) and path.is_dir():
        raise InputError(f"{path} is a folder. Give a list of its files, or use aac.caption.")
    if not path.is_file():
        raise InputError(f"There is no file '{name}'. {_WHAT}.")
    return path


def _waveform(given: object) -> Samples:
    if isinstance(given, Tensor):
        given = (given.float() if given.is_floating_point() else given).numpy(force=True)
    if not isinstance(given, np.ndarray):
        raise InputError(f"{_WHAT}, and not of the type {type(given).__name__}.")
    if given.dtype.kind != "f":
        raise InputError(
            "A waveform must have floating-point samples from -1 to 1, but this array holds "
            f"{given.dtype}. Divide 16-bit samples by 32768, and give files as a list."
        )
    if given.ndim != 1 and (given.ndim != 2 or 1 not in given.shape):
        raise InputError(
            f"A waveform of shape {given.shape} could hold several channels or several clips. "
            "Average the channels, or give the clips as a list."
        )
    if not given.size:
        raise InputError("A waveform has no samples.")
    if not float(abs(given).max()) < _LOUDEST:
        raise InputError(
            "A waveform has NaN, infinite or extremely large samples. Samples should be from -1 to "
            "1."
        )
    return given.astype(np.float32).ravel()
