"""Read a sound file as mono samples at a given rate, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from aac.data.cut_off import is_cut_off

Samples = NDArray[np.float32]

#: The longest clip of a corpus, and the longest recording that gets a single caption.
MAX_SECONDS = 600

_BLOCK = 1 << 18
#: libsndfile's count of frames for a file whose header gives none.
_UNKNOWN = 1 << 62


class AudioError(Exception):
    """A file that holds no usable sound."""


class TooLong(AudioError):
    pass


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read, which fails in a FLAC file without a length."""

    def seekable(self) -> bool:
        return False


def read_audio(path: Path, sample_rate: int) -> Samples:
    return np.concatenate(list(stream_audio(path, sample_rate, MAX_SECONDS)))


def stream_audio(path: Path, sample_rate: int, longest: float) -> Iterator[Samples]:
    resampler: Any = None
    for block, rate in _blocks(path, longest):
        if rate != sample_rate and resampler is None:
            resampler = soxr.ResampleStream(rate, sample_rate, 1, "float32", "HQ")
        yield block if resampler is None else resampler.resample_chunk(block)
    if resampler is not None:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def checked_seconds(path: Path, longest: float = MAX_SECONDS) -> float:
    """The length of a file, all of which has then been decoded without fault."""
    lengths = [(len(block), rate) for block, rate in _blocks(path, longest)]
    return sum(frames for frames, _ in lengths) / lengths[0][1]


def _blocks(path: Path, longest: float) -> Iterator[tuple[Samples, int]]:
    try:
        if not path.stat().st_size:
            raise AudioError("it is empty")
        # An open file, not a name: libsndfile then needs no locale to find it.
        with path.open("rb") as file, _Forward(file.fileno(), closefd=False) as sound:
            rate, count = sound.samplerate, 0
            promised = sound.frames if sound.frames < _UNKNOWN else 0
            while max(count, promised) <= longest * rate:
                block = sound.read(max(1, _BLOCK // sound.channels), "float32", always_2d=True)
                if not len(block):
                    break
                if not np.isfinite(block).all():
                    raise AudioError("some samples are not numbers")
                count += len(block)
                yield block.mean(axis=1), rate
            else:
                raise TooLong(f"it is longer than the limit of {longest:g} s")
            if is_cut_off(path, sound.format, promised - count, sound.extra_info):
                raise AudioError(f"it is cut off after {count / rate:.2f} s")
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise AudioError(f"it cannot be decoded: {cause}") from error
    except OSError as error:
        raise AudioError(f"it cannot be read: {error.strerror}") from error
    if not count:
        raise AudioError("it has no samples")
