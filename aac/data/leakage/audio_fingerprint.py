"""A fingerprint of a clip's audio that survives another format, sample rate, level or delay.

It is a random projection of the clip's whitened autocorrelation. An autocorrelation ignores delay
and padding, so copies need no alignment. Whitening removes the spectral envelope, which similar
audio shares and codecs change. What remains is the fine structure of this one waveform, so copies
have a cosine similarity near 1 and different recordings one near 0.

Every copy keeps the low band, so that is fingerprinted. Where it holds little of the energy, as
with birds, or holds it in a few peaks, as with tones, the whole band is fingerprinted too.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aac.data.io.audio import Segment, read_at_own_rate

#: Part of the name of every cache and stored file. Raise it when a fingerprint would differ.
VERSION = 2
SAMPLE_RATE = 8000
DIMENSIONS = 1024
#: One band's projection is stored in four bits a value.
SIZE = DIMENSIONS // 2
#: Silence has this in place of a fingerprint, and matches nothing.
SILENCE = b""

#: The band that a copy at 8 kHz and a low bit rate still has.
LOW_HZ, HIGH_HZ = 60, 3400
#: The whole band begins above any offset or drift.
LOWEST_HZ = 15
#: With less than this share of the energy, the low band does not stand for a clip.
MINOR_SHARE = 0.1
#: With less than this share, a band may hold only clicks, rounding errors or a noise floor.
NEGLIGIBLE_SHARE = 1e-5

_WHOLE_RATE = 48_000
#: Dither spans two steps of 16-bit audio.
_SILENT_RANGE = 2.5 / 32768
_FEWEST_SECONDS, _MOST_SECONDS = 0.05, 60
#: A spectrum whose median is below this share of its mean is a few peaks.
_PEAKY = 1e-4
#: With fewer independent values than this, different audio could look alike by chance.
_FEWEST_LAGS = 400
#: The spectrum of a lone click is smoother than this, and has no detail but rounding errors.
_LEAST_DETAIL = 0.005

Floats = NDArray[np.float32]


class Audio(NamedTuple):
    """Mono samples at a file's own sample rate."""

    samples: Floats
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def at(self, rate: int) -> Floats:
        import soxr

        if rate == self.rate:
            return self.samples
        return np.asarray(soxr.resample(self.samples, self.rate, rate))


def read_for_fingerprint(path: Path, segment: Segment | None = None) -> Audio:
    """Raises `AudioError` for a file that holds no usable audio."""
    return Audio(*read_at_own_rate(path, segment))


def audio_fingerprint(audio: Audio) -> bytes:
    """`SIZE` bytes for the low band, which are zeros if it says nothing, and perhaps as many more.

    Audio with too little detail to be told from other audio, such as one click, gets a digest of
    its samples. That is shorter than `SIZE`, and matches lossless copies only.
    """
    if _is_silent(audio):
        return SILENCE
    low = whole = b""
    if audio.seconds >= _FEWEST_SECONDS:
        excerpt = _excerpt(audio)
        samples = excerpt.at(SAMPLE_RATE)
        power = _power(samples, SAMPLE_RATE, LOW_HZ, HIGH_HZ)
        energy = 2 * power.sum() / padded_size(len(samples)) / SAMPLE_RATE
        total = np.square(excerpt.samples).sum() / excerpt.rate
        if energy > NEGLIGIBLE_SHARE * total:
            low = _band_fingerprint(samples, power, SAMPLE_RATE)
        is_minor = energy < MINOR_SHARE * total
        if not low or is_minor or np.median(power[::16]) < _PEAKY * power.mean():
            samples = excerpt.at(_WHOLE_RATE)
            power = _power(samples, _WHOLE_RATE, LOWEST_HZ, _WHOLE_RATE / 2)
            whole = _band_fingerprint(samples, power, _WHOLE_RATE)
    if low or whole:
        return (low or bytes(SIZE)) + whole
    return hashlib.sha256(audio.samples.tobytes()).digest()[:16]


def bands(fingerprint: bytes) -> dict[int, bytes]:
    """Those of its parts that can be compared, by their place in it."""
    parts = {n: fingerprint[n * SIZE : (n + 1) * SIZE] for n in range(len(fingerprint) // SIZE)}
    return {n: part for n, part in parts.items() if any(part)}


def unpacked(fingerprints: Sequence[bytes]) -> NDArray[np.int8]:
    """Parts of `SIZE` bytes as (clips, DIMENSIONS) vectors."""
    packed = np.frombuffer(b"".join(fingerprints), np.int8).reshape(-1, SIZE)
    vectors = np.empty((len(packed), DIMENSIONS), np.int8)
    np.right_shift(packed, 4, out=vectors[:, :SIZE])
    np.right_shift(packed << 4, 4, out=vectors[:, SIZE:])
    return vectors


def is_tonal(power: Floats) -> bool:
    """Whether a spectrum's energy is as concentrated as if it lay in a few bins."""
    return bool(np.square(power / power.sum()).sum() > 1 / 16)


def random_signs(name: str, count: int) -> Floats:
    """The same on every machine and NumPy version, which a seeded generator does not promise."""
    stream = hashlib.shake_128(name.encode()).digest(count // 8)
    return np.unpackbits(np.frombuffer(stream, np.uint8)).astype(np.float32) * 2 - 1


def _is_silent(audio: Audio) -> bool:
    """Dither and a constant offset are silence too. A resampled offset rings at both ends."""
    edge = round(_FEWEST_SECONDS * audio.rate)
    inner = audio.samples[edge:-edge]
    offset = len(inner) > 1 and np.ptp(inner) < _SILENT_RANGE <= abs(inner[0])
    return bool(offset or np.ptp(audio.samples) < _SILENT_RANGE)


def _excerpt(audio: Audio) -> Audio:
    """Normalise the level. Of a long clip, keep one minute from where its audio begins."""
    samples, most = audio.samples / np.abs(audio.samples).max(), _MOST_SECONDS * audio.rate
    if len(samples) > most:
        start = min(_time_of_energy(samples, [0.01])[0], len(samples) - most)
        samples = samples[start : start + most]
    return Audio(samples - samples.mean(), audio.rate)


def _power(samples: Floats, rate: int, low_hz: float, high_hz: float) -> Floats:
    size = padded_size(len(samples))
    band = slice(int(low_hz * size / rate), int(high_hz * size / rate))
    return np.asarray(np.square(np.abs(np.fft.rfft(samples, size)[band])))


def _band_fingerprint(samples: Floats, power: Floats, rate: int) -> bytes:
    """Empty if the band has too little detail."""
    if rate == _WHOLE_RATE and is_tonal(power):  # a tone has no fine structure to whiten
        spectrum = np.pad(power / power.max(), (LOWEST_HZ * padded_size(len(samples)) // rate, 1))
        lags = np.fft.irfft(spectrum)[: len(samples)].astype(np.float32)
    else:
        lags = _whitened_autocorrelation(samples, power, rate)
    return _packed(_projected(lags)) if _effective_count(lags) >= _FEWEST_LAGS else b""


def _whitened_autocorrelation(samples: Floats, power: Floats, rate: int) -> Floats:
    size = padded_size(len(samples))
    start, end = _time_of_energy(np.diff(samples), [0.05, 0.95])
    active = max(1, end - start)
    # The longer the audio, the finer the detail that is kept: coarser detail is the room's.
    reach = round(size * min(8 / active, 75 / rate))

    envelope = smoothed(power, reach)
    detail = np.minimum(power / envelope, 4)
    detail -= smoothed(detail, reach)
    if np.median(np.abs(detail[::16])) < _LEAST_DETAIL:
        return np.zeros(0, np.float32)
    # The quieter half of the low band counts for less, because a codec replaces it with noise.
    # Of the whole band, only the part that holds the energy counts.
    is_low = rate == SAMPLE_RATE
    quiet = np.median(envelope[::16]) if is_low else envelope.mean()
    first = (LOW_HZ if is_low else LOWEST_HZ) * size // rate
    whitened = np.zeros(size // 2 + 1, np.complex64)
    whitened[first : first + len(power)] = detail * envelope / (envelope + quiet)
    lags = np.fft.irfft(whitened)[: len(samples)]

    # Any two clocks or sirens with one period peak at the same lags, so peaks count for less.
    energy = smoothed(np.square(lags), rate // 500)
    usual = energy[:active:8]
    return np.asarray(lags / (energy + 2 * max(np.median(usual), usual.mean())), np.float32)


def padded_size(samples: int) -> int:
    """Twice the length at least, so that a correlation does not wrap around."""
    size = 1 << (2 * samples - 1).bit_length()
    return next(n for n in (size * 5 // 8, size * 3 // 4, size) if n >= 2 * samples)


def _time_of_energy(samples: Floats, shares: Sequence[float]) -> list[int]:
    """The sample by which each share of the energy has passed."""
    energy = np.cumsum(np.square(samples), dtype=np.float64)
    return [int(np.searchsorted(energy, share * energy[-1])) for share in shares]


def smoothed(values: NDArray[Any], reach: int) -> Floats:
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
    return random_signs("lags", _MOST_SECONDS * _WHOLE_RATE)


def _packed(vector: Floats) -> bytes:
    levels = np.clip(np.rint(2.5 * vector / vector.std()), -7, 7).astype(np.int8)
    return bytes(((levels[:SIZE] << 4) | (levels[SIZE:] & 15)).tobytes())
