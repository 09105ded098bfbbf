"""Read a sound file as mono samples at a given rate."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray


class AudioError(Exception):
    """A file that holds no usable sound."""


def read_audio(path: Path, sample_rate: int) -> NDArray[np.float32]:
    try:
        # An open file, not a name: libsndfile then needs no locale to find it.
        with path.open("rb") as file:
            channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise AudioError(error.error_string.rstrip(".")) from error
    except (OSError, ValueError) as error:
        raise AudioError(str(error)) from error
    if not len(channels):
        raise AudioError("it has no samples")
    if not np.isfinite(channels).all():
        raise AudioError("some samples are not numbers")
    mono: NDArray[np.float32] = channels.mean(axis=1)
    return mono if rate == sample_rate else soxr.resample(mono, rate, sample_rate, quality="HQ")
