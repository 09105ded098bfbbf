"""The same audio, saved in the ways that people save it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray


class Form(NamedTuple):
    suffix: str
    sample_rate: int
    options: dict[str, Any]
    gain: float = 1.0
    channels: int = 1
    #: Whether an MP3 file loses the header that tells a decoder to drop the delay and padding.
    delayed: bool = False


def _mp3(compression: float) -> dict[str, Any]:
    return {"compression_level": compression, "bitrate_mode": "CONSTANT"}


FORMS = {
    "FLAC, 48 kHz, stereo": Form("flac", 48_000, {}, channels=2),
    "WAV, 8 kHz": Form("wav", 8000, {}),
    "WAV, 22.05 kHz, -20 dB": Form("wav", 22_050, {}, gain=0.1),
    "Vorbis, 44.1 kHz": Form("ogg", 44_100, {}),
    "Vorbis, 16 kHz, lowest quality": Form("ogg", 16_000, {"compression_level": 1.0}),
    "Opus, 48 kHz": Form("ogg", 48_000, {"subtype": "OPUS"}),
    "MP3, 32 kHz, variable bit rate": Form("mp3", 32_000, {}),
    "MP3, 44.1 kHz, stereo, 128 kbit/s, delayed": Form("mp3", 44_100, _mp3(0.67), 0.5, 2, True),
    "MP3, 44.1 kHz, 32 kbit/s": Form("mp3", 44_100, _mp3(0.99)),
    "MP3, 16 kHz, 24 kbit/s, delayed": Form("mp3", 16_000, _mp3(0.89), delayed=True),
    "MP3, 8 kHz, 8 kbit/s, delayed": Form("mp3", 8000, _mp3(0.99), delayed=True),
}


def save_copy(samples: NDArray[Any], sample_rate: int, stem: Path, form: Form) -> Path:
    """Returns the file, which is `stem` with the form's suffix."""
    path = stem.with_name(f"{stem.name}.{form.suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = soxr.resample(samples, sample_rate, form.sample_rate) * form.gain
    copy = np.outer(copy / max(1, np.abs(copy).max()), [1, 0.6][: form.channels])
    soundfile.write(path, copy, form.sample_rate, **form.options)
    if form.delayed:
        path.write_bytes(path.read_bytes().replace(b"Info", bytes(4), 1))
    return path


def copy_file(original: Path, stem: Path, form: Form) -> Path:
    samples, sample_rate = soundfile.read(original, always_2d=True)
    return save_copy(samples.mean(axis=1), sample_rate, stem, form)
