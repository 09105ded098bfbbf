"""The test split's references and some of its audio, stored under the root for later reports."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aac.common.errors import InputError
from aac.common.files import digest, read_json, replacing, write_json
from aac.data.corpus import Clip, Split, parse_content_id
from aac.store.layout import FORMAT, runs_folder

_INDEX, _SOURCES = "references.json", "sources.json"
_SAMPLES = 6
_SAMPLE_RATE, _LONGEST_SECONDS = 32_000, 30


class Clips(NamedTuple):
    references: dict[str, list[str]]
    #: For a few clips: an MP3 file, if the audio could be encoded.
    samples: dict[str, Path | None]


def clips_folder(root: Path, key: str) -> Path:
    return runs_folder(root) / "clips" / key


def clips_key(test: Split) -> str:
    return digest([test.audio_digest, test.caption_digest])


def keep_clips(root: Path, test: Split) -> None:
    """The samples are drawn by a hash of their names, so that no score affects the choice."""
    folder = clips_folder(root, clips_key(test))
    sources = {clip.name: [str(clip.path), clip.sha256] for clip in test.clips}
    if _read_sources(folder) != sources:  # the corpus may have moved
        write_json(folder / _SOURCES, sources)
    if (kept := read_clips(folder)) and all(kept.samples.values()):
        return
    drawn = sorted(test.clips, key=lambda clip: digest(clip.name))[:_SAMPLES]
    chosen = sorted(drawn, key=lambda clip: clip.name)
    for index, clip in enumerate(chosen):
        _encode(clip, _audio_file(folder, index))
    references = {clip.name: clip.captions for clip in test.clips}
    samples = [clip.name for clip in chosen]
    write_json(folder / _INDEX, {"format": FORMAT, "references": references, "samples": samples})


def read_clips(folder: Path) -> Clips | None:
    try:
        index = read_json(folder / _INDEX)
        files = {name: _audio_file(folder, number) for number, name in enumerate(index["samples"])}
        return Clips(index["references"], {n: f if f.is_file() else None for n, f in files.items()})
    except (FileNotFoundError, ValueError, KeyError):
        return None


def audio_of(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """An MP3 file for each clip that has one already, or whose file in the corpus is unchanged."""
    sources, found = _read_sources(folder), {}
    for name in names:
        kept = folder / "compared" / f"{digest(name)}.mp3"
        if not kept.is_file() and name in sources:
            path, content = sources[name]
            clip = Clip(name, Path(path), (), content, segment=parse_content_id(content)[1])
            with suppress(OSError, InputError):  # the corpus is gone, or the root is read-only
                if clip.is_unchanged():
                    _encode(clip, kept)
        if kept.is_file():
            found[name] = kept
    return found


def _read_sources(folder: Path) -> dict[str, list[str]]:
    try:
        return dict(read_json(folder / _SOURCES))
    except (FileNotFoundError, ValueError):
        return {}


def _audio_file(folder: Path, index: int) -> Path:
    return folder / f"sample_{index}.mp3"


def _encode(clip: Clip, target: Path) -> None:
    import soundfile  # a report only reads what is kept, and starts sooner without it

    from aac.data.io.audio import AudioError, read_audio

    try:
        audio = read_audio(clip.path, _SAMPLE_RATE, clip.segment)[
            : _SAMPLE_RATE * _LONGEST_SECONDS
        ].clip(-1, 1)
        with replacing(target) as temporary, temporary.open("wb") as file:
            soundfile.write(file, audio, _SAMPLE_RATE, format="MP3")
    except (AudioError, soundfile.LibsndfileError, ValueError):
        return  # the features stage names a damaged file, and the page says that audio is missing
