"""Caption any audio files with a trained run."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aac.common.errors import InputError, count, listed
from aac.common.machine import usable_cpus
from aac.config.experiment import check, path_of
from aac.config.fields import Spec
from aac.config.settings import check_decoding
from aac.data.features import Features
from aac.data.io.audio import (
    MAX_SECONDS,
    AudioError,
    NotAudio,
    Samples,
    TooLong,
    checked_seconds,
    stream_audio,
)
from aac.data.io.tree import Tree, scan
from aac.inference.members import open_members
from aac.inference.stored_run import Named
from aac.inference.waveforms import in_groups
from aac.stages.features import make_frontend
from aac.training.captioning import caption_together

#: What is left after the last whole window joins it, if it is less than this share of one.
_SHORTEST_SHARE = 0.25
#: How many files a message names, and how many levels of folders are searched.
_MOST_NAMED, _DEEPEST = 10, 1000
_FORMATS = "Audio may be WAV, FLAC, Ogg, MP3, M4A or WebM, among others."
#: Besides tables and archives, these are the files in a folder that are not tried as audio.
_NOT_AUDIO = frozenset(
    ".md .rst .log .pdf .html .xml .yaml .yml .toml .ini .py .ipynb .sh .srt .vtt .m3u .m3u8 .cue "
    ".png .jpg .jpeg .gif .bmp .svg .webp .tif .tiff .doc .docx .xls .xlsx .ods .parquet .db "
    ".tgz .bz2 .xz .rar .npy .npz .pt .pth .pkl .safetensors".split()
)


@dataclass(frozen=True, kw_only=True)
class Caption:
    #: A file's name, or its path inside the folder that was given.
    file_name: str
    text: str
    #: In seconds.
    start: float
    end: float


def caption(
    run_dir: Named | Iterable[Named],
    audio: Named | Iterable[Named],
    *,
    window: float | None = None,
    beam: int | None = None,
    base_model: Named | None = None,
) -> list[Caption]:
    """A caption for each audio file in `audio`, which is a file, a folder or several of them.

    With `window`, one for each stretch of that many seconds. `beam` is by default the run's own.
    Several runs caption as an ensemble. `base_model` is a copy of an `hf:` decoder's model.
    Bad input is a `ValueError` that names the unusable files. Files of an unknown kind in which no
    audio is found are named in a warning.
    """
    folders, decode = _several(run_dir), {} if beam is None else {"beam": beam}
    captions, notes = caption_files(folders, audio, window, decode, base_model=base_model)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return captions


def caption_files(
    run_dirs: Sequence[Named],
    audio: Named | Iterable[Named],
    window: float | str | None,
    decode: Mapping[str, object],
    skip_bad: bool = False,
    base_model: Named | None = None,
) -> tuple[list[Caption], list[str]]:
    """The captions, and what their reader should know. `decode` has other settings for them."""
    seconds = math.inf
    if window is not None:
        seconds = float(Spec(10.0, "", low=0.2, high=MAX_SECONDS).check("window", window))
    files, unknown = _named_files(_several(audio))
    changes = _decode_settings(decode)
    runs = open_members([Path(each).expanduser() for each in run_dirs], base_model)
    run, models = runs[0], [each.model for each in runs]
    settings = replace(run.decode, **changes)
    check_decoding(settings, run.vocabulary.has_whole_words)
    faults = _faults(files, MAX_SECONDS if window is None else math.inf)
    passed_over = [
        files.pop(name)
        for name, error in faults.items()
        if isinstance(error, NotAudio) and files[name] in unknown
    ]
    notes = list(dict.fromkeys(note for each in runs for note in each.notes))
    if passed_over:
        names = listed(list(map(str, passed_over)), len(passed_over) if skip_bad else _MOST_NAMED)
        notes.append(f"no audio was found in {count(len(passed_over), 'other file')}: {names}")
    if not files:
        raise InputError(f"There is nothing to caption; {notes[-1]}. {_FORMATS}")
    lines = [_described(files[name], error) for name, error in faults.items() if name in files]
    if lines and (not skip_bad or len(lines) == len(files)):
        shown = lines if skip_bad else lines[:_MOST_NAMED]
        if rest := len(lines) - len(shown):
            shown.append(f"and {rest:,} more, which --skip-bad names")
        remedy = "Fix them." if skip_bad else "Fix them, or leave them out (--skip-bad)."
        raise InputError(
            f"{len(lines):,} of the {len(files):,} files cannot be captioned. {remedy}\n  "
            + "\n  ".join(shown)
        )

    frontend, captions = make_frontend(run.frontend), []
    usable = {name: path for name, path in files.items() if name not in faults}
    rate = frontend.sample_rate
    for group in in_groups(_stretches(usable, rate, seconds), rate):
        features = Features(
            held=[frontend(torch.from_numpy(samples)).numpy() for _, samples in group]
        )
        texts = caption_together(models, run.vocabulary, [features] * len(models), settings)
        captions += [
            replace(blank, text=text) for (blank, _), text in zip(group, texts, strict=True)
        ]
    return captions, [*notes, *(f"left out {line}" for line in lines)]


def _several(given: Named | Iterable[Named]) -> list[Named]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _decode_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """As fields of `Decode`."""
    paths = {path_of(key): value for key, value in given.items()}
    for path in (path for path in paths if not path.startswith("decode.")):
        raise InputError(
            f"{path} was fixed in training. Only the decode.* settings can be changed for a "
            "trained run."
        )
    return {path.removeprefix("decode."): check(path, value) for path, value in paths.items()}


def _named_files(given: Sequence[Named]) -> tuple[dict[str, Path], set[Path]]:
    """The files by name, and those that a folder holds under an unknown extension or none."""
    found: dict[Path, str] = {}
    audio_files: set[Path] = set()
    if "" in given:
        raise InputError("An audio file's name is empty. Name a file or a folder.")
    for path in (Path(name).expanduser() for name in given):
        if not path.exists():
            raise InputError(f"{path} does not exist. Name an audio file, or a folder of them.")
        tree = scan(path, _DEEPEST) if path.is_dir() else Tree(path, audio_files=[path])
        others = [file for file in tree.other_files if file.suffix.lower() not in _NOT_AUDIO]
        if not (files := sorted(tree.audio_files + others)):
            raise InputError(f"{path} holds no audio files. {_FORMATS}")
        audio_files.update(tree.audio_files)
        for file in files:
            found.setdefault(file, file.relative_to(path).as_posix() if file != path else path.name)
    if not found:
        raise InputError("No audio was named. Name an audio file, or a folder of them.")
    distinct = len(set(found.values())) == len(found)
    named = {name if distinct else path.as_posix(): path for path, name in found.items()}
    return named, found.keys() - audio_files


def _faults(files: dict[str, Path], longest: float) -> dict[str, AudioError]:
    def fault(path: Path) -> AudioError | None:
        try:
            checked_seconds(path, longest)
        except AudioError as error:
            return type(error)(str(error))  # a traceback would keep the samples in memory
        return None

    with ThreadPoolExecutor(usable_cpus()) as pool:
        errors = zip(files, pool.map(fault, files.values()), strict=True)
        return {name: error for name, error in errors if error}


def _described(path: Path, error: AudioError) -> str:
    remedy = "; caption it in windows (--window)" if isinstance(error, TooLong) else ""
    return f"{path}: {error}{remedy}"


def _stretches(
    files: dict[str, Path], rate: int, seconds: float
) -> Iterator[tuple[Caption, Samples]]:
    """Each file's windows, as a caption without its text and its samples."""
    size = seconds * rate
    for name, path in files.items():
        held: list[Samples] = []
        start = 0

        def cut(samples: Samples, start: int, name: str = name) -> tuple[Caption, Samples]:
            end = start + len(samples)
            return Caption(file_name=name, text="", start=start / rate, end=end / rate), samples

        try:
            for block in stream_audio(path, rate, math.inf):
                held.append(block)
                while sum(map(len, held)) >= size * (1 + _SHORTEST_SHARE):
                    first, rest = np.split(np.concatenate(held), [round(size)])
                    yield cut(first, start)
                    held, start = [rest], start + len(first)
        except AudioError as error:
            raise InputError(f"{path} changed while it was read: {error}. Try again.") from error
        yield cut(np.concatenate(held), start)
