"""A fingerprint of a clip's audio that survives another format, sample rate, level or delay.

It is a random projection of the clip's whitened autocorrelation. An autocorrelation ignores delay
and padding, so copies need no alignment. Whitening removes the spectral envelope, which similar
audio shares and codecs change. What remains is the fine structure of this one waveform, so copies
have a cosine similarity near 1 and different recordings one near 0.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: Part of the name of every cache and stored file. Raise it when a fingerprint would differ.
VERSION = 1
SAMPLE_RATE = 8000
DIMENSIONS = 1024
#: A projection is stored in four bits a value.
SIZE = DIMENSIONS // 2
#: Silence has this in place of a fingerprint, and matches nothing.
SILENCE = b""

#: Less than half a step of 16-bit audio.
_SILENT_PEAK = 1e-5
_FEWEST_SAMPLES, _MOST_SAMPLES = SAMPLE_RATE // 20, 60 * SAMPLE_RATE
_FRAME = SAMPLE_RATE // 20
#: The band that a copy at 8 kHz and a low bit rate still has.
_LOW_HZ, _HIGH_HZ = 60, 3400
#: With fewer independent values than this, different audio could look alike by chance.
_FEWEST_LAGS = 400
#: The spectrum of a lone click is smoother than this, and has no detail but rounding errors.
_LEAST_DETAIL = 0.005

Floats = NDArray[np.float32]


def read_for_fingerprint(path: Path) -> Floats:
    """Raises `AudioError` for a file that holds no usable audio."""
    from aac.data.audio import read_audio  # only a new file needs libsndfile

    return read_audio(path, SAMPLE_RATE)


def audio_fingerprint(samples: Floats) -> bytes:
    """`samples` are mono, at `SAMPLE_RATE`.

    Audio with too little detail to be told from other audio, such as one click, gets a digest of
    its samples. That is shorter than `SIZE`, and matches lossless copies only.
    """
    if _is_silent(samples):
        return SILENCE
    if len(samples) >= _FEWEST_SAMPLES and (excerpt := _excerpt(samples)).any():
        lags = _whitened_autocorrelation(excerpt)
        if _effective_count(lags) >= _FEWEST_LAGS:
            return _packed(_projected(lags))
    return hashlib.sha256(samples.tobytes()).digest()[:16]


def unpacked(fingerprints: Sequence[bytes]) -> NDArray[np.int8]:
    """Fingerprints of `SIZE` bytes as (clips, DIMENSIONS) vectors."""
    packed = np.frombuffer(b"".join(fingerprints), np.int8).reshape(-1, SIZE)
    vectors = np.empty((len(packed), DIMENSIONS), np.int8)
    np.right_shift(packed, 4, out=vectors[:, :SIZE])
    np.right_shift(packed << 4, 4, out=vectors[:, SIZE:])
    return vectors


class Likeness(NamedTuple):
    """Two waveforms at the delay where they fit best. Unlike a fingerprint, this sees phase."""

    #: The lower of the plain correlation, which a shared hum could raise, and the whitened one,
    #: which a shared click could.
    correlation: float
    #: The share of their energy at times when they have nothing in common.
    unshared: float


def compare_waveforms(first: Floats, second: Floats) -> Likeness:
    excerpts = _excerpt(first), _excerpt(second)
    size = _padded_size(max(map(len, excerpts)))
    plain, whitened = [], []
    for samples in excerpts:
        spectrum = np.fft.rfft(samples, size)[_band(size)]
        power = np.square(np.abs(spectrum))
        envelope = _smoothed(power, round(20 * size / SAMPLE_RATE))
        flat = spectrum / np.sqrt(power + 0.1 * (envelope + np.median(envelope)))
        plain.append(spectrum / np.linalg.norm(spectrum))
        whitened.append(flat / np.linalg.norm(flat))
    # The magnitude of a one-sided transform ignores polarity, and a delay of part of a sample.
    correlations = np.minimum(
        *(size * np.abs(np.fft.ifft(one * other.conj(), size)) for one, other in (plain, whitened))
    )
    delay = int(correlations.argmax())
    one, other = (
        np.roll(np.fft.ifft(spectrum, size), shift)[: size - size % _FRAME].reshape(-1, _FRAME)
        for spectrum, shift in zip(plain, (0, delay), strict=True)
    )
    energy = (np.square(np.abs(one)) + np.square(np.abs(other))).sum(axis=1)
    shared = 2 * np.abs((one * other.conj()).sum(axis=1))
    unshared = energy[shared < energy / 4].sum() / energy.sum()
    return Likeness(float(correlations[delay]), float(unshared))


def random_signs(name: str, count: int) -> Floats:
    """The same on every machine and NumPy version, which a seeded generator does not promise."""
    stream = hashlib.shake_128(name.encode()).digest(count // 8)
    return np.unpackbits(np.frombuffer(stream, np.uint8)).astype(np.float32) * 2 - 1


def _is_silent(samples: Floats) -> bool:
    """A constant offset is silence too. Resampling makes it ring at both ends."""
    inner = samples[_FEWEST_SAMPLES:-_FEWEST_SAMPLES]
    offset = len(inner) > 1 and np.ptp(inner) < _SILENT_PEAK <= abs(inner[0])
    return bool(offset or np.abs(samples).max(initial=0) < _SILENT_PEAK)


def _excerpt(samples: Floats) -> Floats:
    """At full scale. A long clip counts by one minute, from where its audio begins."""
    samples = samples / np.abs(samples).max()
    if len(samples) > _MOST_SAMPLES:
        start = min(_time_of_energy(samples, [0.01])[0], len(samples) - _MOST_SAMPLES)
        samples = samples[start : start + _MOST_SAMPLES]
    return samples - samples.mean()


def _whitened_autocorrelation(samples: Floats) -> Floats:
    size = _padded_size(len(samples))
    band = _band(size)
    start, end = _time_of_energy(np.diff(samples), [0.05, 0.95])
    active = max(1, end - start)
    # The longer the audio, the finer the detail that is kept: coarser detail is the room's.
    reach = round(size * min(8 / active, 75 / SAMPLE_RATE))

    power = np.square(np.abs(np.fft.rfft(samples, size)[band]))
    envelope = _smoothed(power, reach)
    detail = np.minimum(power / envelope, 4)
    detail -= _smoothed(detail, reach)
    if np.median(np.abs(detail[::16])) < _LEAST_DETAIL:
        return np.zeros(0, np.float32)
    whitened = np.zeros(size // 2 + 1, np.complex64)
    # The quieter half of the spectrum counts for less, because a codec replaces it with noise.
    whitened[band] = detail * envelope / (envelope + np.median(envelope[::16]))
    lags = np.fft.irfft(whitened)[: len(samples)]

    # Any two clocks or sirens with one period peak at the same lags, so peaks count for less.
    energy = _smoothed(np.square(lags), 16)
    usual = energy[:active:8]
    return np.asarray(lags / (energy + 2 * max(np.median(usual), usual.mean())), np.float32)


def _padded_size(samples: int) -> int:
    """Twice the length at least, so that a correlation does not wrap around."""
    size = 1 << (2 * samples - 1).bit_length()
    return next(n for n in (size * 5 // 8, size * 3 // 4, size) if n >= 2 * samples)


def _band(size: int) -> slice:
    return slice(_LOW_HZ * size // SAMPLE_RATE, _HIGH_HZ * size // SAMPLE_RATE)


def _time_of_energy(samples: Floats, shares: Sequence[float]) -> list[int]:
    """The sample by which each share of the energy has passed."""
    energy = np.cumsum(np.square(samples), dtype=np.float64)
    return [int(np.searchsorted(energy, share * energy[-1])) for share in shares]


def _smoothed(values: NDArray[Any], reach: int) -> Floats:
    """A moving average under a triangular window. It is never zero, so that it can divide."""
    width = 2 * reach + 1
    values = np.pad(values, (2 * reach + 2, 2 * reach), "reflect")
    for _ in range(2):
        sums = np.cumsum(values, dtype=np.float64)
        values = sums[width:] - sums[:-width]
    return np.maximum(values / width**2, 1e-15).astype(np.float32)


def _effective_count(values: Floats) -> float:
    """How many equally large Gaussian values would spread their energy as evenly as these."""
    squares = np.square(values, dtype=np.float64)
    return float(3 * squares.sum() ** 2 / (squares @ squares)) if squares.any() else 0.0


def _projected(lags: Floats) -> Floats:
    signed = np.pad(lags * _lag_signs()[: len(lags)], (0, -len(lags) % DIMENSIONS))
    return signed.reshape(-1, DIMENSIONS).sum(axis=0)


@cache
def _lag_signs() -> Floats:
    return random_signs("lags", _MOST_SAMPLES)


def _packed(vector: Floats) -> bytes:
    levels = np.clip(np.rint(2.5 * vector / vector.std()), -7, 7).astype(np.int8)
    return bytes(((levels[:SIZE] << 4) | (levels[SIZE:] & 15)).tobytes())
