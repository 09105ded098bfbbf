"""Read a sound file as mono samples at a given rate, a block at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from aac.data.cut_off import lost_part
from aac.data.mp3 import id3_length, with_true_count

Samples = NDArray[np.float32]

#: The longest clip of a corpus, and the longest recording that gets a single caption.
MAX_SECONDS = 600

_BLOCK = 1 << 18
#: Beyond this a spectrogram overflows. Float files at the scale of 32-bit integers stay below it.
_LOUDEST = 1e12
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


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_Forward, bool]]:
    """The sound, and whether it is an MP3 file that is cut off."""
    # An open file, not a name: libsndfile then needs no locale to find it.
    with path.open("rb", buffering=0) as file:
        file.seek(id3_length(file.read(10)))
        start = file.read(4)
        file.seek(0)
        source: int | io.BytesIO = file.fileno()
        cut_off = False
        if start[:1] == b"\xff" or (start[:1] == b"\0" and path.suffix.lower() == ".mp3"):
            content, cut_off = with_true_count(file.readall())
            source = io.BytesIO(content)
        with _Forward(source, closefd=False) as sound:
            yield sound, cut_off


def _blocks(path: Path, longest: float) -> Iterator[tuple[Samples, int]]:
    try:
        if not path.stat().st_size:
            raise AudioError("it is empty")
        with _opened(path) as (sound, cut_off):
            rate, count = sound.samplerate, 0
            promised = sound.frames if sound.frames < _UNKNOWN else 0
            while max(count, promised) <= longest * rate:
                # Never beyond the last frame: a tag may follow it.
                wanted = min(max(1, _BLOCK // sound.channels), sound.frames - count)
                if not wanted or not len(block := sound.read(wanted, "float32", always_2d=True)):
                    break
                if not (abs(block) < _LOUDEST).all():
                    raise AudioError("some samples are not numbers, or absurdly large")
                count += len(block)
                yield block.mean(axis=1), rate
            else:
                raise TooLong(f"it is longer than the limit of {longest:g} s")
            fault = "it is cut off" if cut_off else None
            if sound.format != "MP3":
                fault = lost_part(path, sound.format, promised - count, sound.extra_info)
            if fault:
                raise AudioError(f"{fault}; {count / rate:.2f} s can be read")
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise AudioError(f"it cannot be decoded: {cause}") from error
    except OSError as error:
        raise AudioError(f"it cannot be read: {error.strerror}") from error
    if not count:
        raise AudioError("it has no samples")
