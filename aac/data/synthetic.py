"""The built-in corpus: audio synthesised from a seed, written in Clotho's layout."""

import itertools
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aac.common.files import creating_folder, write_csv
from aac.common.shared_disk import exists
from aac.data.io.audio import write_wav
from aac.data.layouts.clotho import FOLDERS, SYNTHETIC_MARK, table_name

RATE = 32_000

Samples = NDArray[np.float64]
#: Part of the folder's name. Raise it when the audio or captions change.
VERSION = 1
CLIPS = {"train": 144, "val": 36, "test": 36}

_CAPTIONS = 5
_WORDINGS = {
    "alone": ("{a}", "{a} nearby", "{a} for a moment", "{a} in a quiet place"),
    "sequence": ("{a} and then {b}", "{a}, then {b}", "{a} before {b}", "first {a} and then {b}"),
    "overlap": ("{a} while {b}", "{b} while {a}", "{a} as {b}", "{b} as {a}"),
}


class Event(NamedTuple):
    #: From sample times in seconds to samples; each draw differs in pitch and pace.
    synthesise: Callable[[Samples, np.random.Generator], Samples]
    phrases: tuple[str, ...]


def _tone(hertz: Samples | float, times: Samples, harmonics: int = 1) -> Samples:
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(hertz, times.shape)) / RATE
    orders = np.arange(1, harmonics + 1)[:, None]
    return np.asarray((np.sin(orders * phase) / orders).sum(axis=0))


def _strikes(times: Samples, per_second: float, decay: float) -> Samples:
    return np.exp(-decay * (times % (1 / per_second)))


def _beep(times: Samples, rng: np.random.Generator) -> Samples:
    gate = np.clip(8 * np.sin(2 * np.pi * rng.uniform(3, 4.5) * times), 0, 1)
    return _tone(rng.uniform(1800, 2300), times) * gate


def _siren(times: Samples, rng: np.random.Generator) -> Samples:
    wobble = 1 + 0.3 * np.sin(2 * np.pi * rng.uniform(1.5, 2.5) * times)
    return _tone(rng.uniform(750, 950) * wobble, times, harmonics=2)


def _engine(times: Samples, rng: np.random.Generator) -> Samples:
    throb = 1 + 0.2 * np.sin(2 * np.pi * rng.uniform(8, 12) * times)
    return _tone(rng.uniform(70, 100), times, harmonics=6) * throb


def _hiss(times: Samples, rng: np.random.Generator) -> Samples:
    return np.diff(rng.standard_normal(len(times) + 3), n=3)


def _bird(times: Samples, rng: np.random.Generator) -> Samples:
    cycle = times * rng.uniform(5, 7) % 1
    return _tone(rng.uniform(3800, 4600) * (1 + 0.5 * cycle), times) * np.sin(np.pi * cycle) ** 4


def _knock(times: Samples, rng: np.random.Generator) -> Samples:
    thud = _tone(rng.uniform(200, 300), times) + 0.4 * rng.standard_normal(len(times))
    return thud * _strikes(times, rng.uniform(3, 4.5), decay=35)


EVENTS = {
    "alarm": Event(_beep, ("an alarm beeps", "an alarm is beeping", "a small alarm beeps")),
    "siren": Event(_siren, ("a siren wails", "a siren is wailing", "a loud siren wails")),
    "engine": Event(_engine, ("an engine hums", "an engine is humming", "a deep engine hums")),
    "steam": Event(_hiss, ("steam hisses", "steam is hissing", "hot steam hisses")),
    "bird": Event(_bird, ("a bird chirps", "a bird is chirping", "a little bird chirps")),
    "door": Event(
        _knock, ("someone knocks on a door", "a person knocks on a door", "a door is knocked on")
    ),
}


def write_synthetic(folder: Path, seed: int = 0, clips: Mapping[str, int] = CLIPS) -> None:
    """Write the corpus atomically, unless it already exists."""

    def write(draft: Path) -> None:
        for number, split in enumerate(FOLDERS):
            _write_split(draft, split, clips[split], np.random.default_rng([seed, number]))
        origin = f"Sounds and captions made by aac-sweep from seed {seed}."
        (draft / SYNTHETIC_MARK).write_text(f"{origin} None of it is a recording.\n")

    _create_once(folder, write)


def copy_synthetic(source: Path, folder: Path) -> bool:
    """Copy the corpus atomically, unless it already exists. Return whether this call copied it."""
    return _create_once(folder, lambda draft: shutil.copytree(source, draft))


def _create_once(folder: Path, fill: Callable[[Path], object]) -> bool:
    if exists(folder / SYNTHETIC_MARK):
        return False
    try:
        with creating_folder(folder) as draft:
            fill(draft)
    except OSError:
        if not exists(folder / SYNTHETIC_MARK):  # otherwise another sweep was quicker
            raise
        return False
    return True


def _write_split(folder: Path, split: str, count: int, rng: np.random.Generator) -> None:
    audio = folder / FOLDERS[split]
    audio.mkdir(parents=True)
    rows = []
    for number in range(count):
        scene = list(_WORDINGS)[number % len(_WORDINGS)]
        kinds = rng.choice(list(EVENTS), 1 if scene == "alone" else 2, replace=False).tolist()
        name = f"synthetic_{split}_{number:03}_{scene}_{'_'.join(kinds)}.wav"
        write_wav(audio / name, _mix(scene, kinds, rng), RATE)
        rows.append([name, *_describe(scene, kinds, rng)])
    header = ["file_name", *(f"caption_{n + 1}" for n in range(_CAPTIONS))]
    write_csv(folder / table_name(split), header, rows)


def _mix(scene: str, kinds: list[str], rng: np.random.Generator) -> Samples:
    start = rng.uniform(0.05, 0.2)
    placed = []
    for kind in kinds:
        seconds = rng.uniform(0.7, 1.1) if scene == "sequence" else rng.uniform(1.2, 2.0)
        times = np.arange(int(seconds * RATE)) / RATE
        samples = EVENTS[kind].synthesise(times, rng) * np.clip(
            np.minimum(times, times[::-1]) * 100, 0, 1
        )
        placed.append(
            (int(start * RATE), samples / np.abs(samples).max() * rng.uniform(0.15, 0.45))
        )
        start += seconds + rng.uniform(0.02, 0.15) if scene == "sequence" else rng.uniform(0, 0.15)
    end = max(offset + len(samples) for offset, samples in placed)
    length = end + int(rng.uniform(0.05, 0.3) * RATE)
    mix = rng.standard_normal(length) * rng.uniform(0.001, 0.004)
    for offset, samples in placed:
        mix[offset : offset + len(samples)] += samples
    return mix


def _describe(scene: str, kinds: list[str], rng: np.random.Generator) -> list[str]:
    wordings = [
        template.format(a=phrases[0], b=phrases[-1]).capitalize() + "."
        for template in _WORDINGS[scene]
        for phrases in itertools.product(*(EVENTS[kind].phrases for kind in kinds))
    ]
    return [wordings[index] for index in rng.choice(len(wordings), _CAPTIONS, replace=False)]
