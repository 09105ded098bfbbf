"""Tell a sound file that lost its end from a short one. libsndfile reads both without complaint."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

#: A program that writes to a pipe cannot go back to fill in the length, and leaves one this large.
_PLACEHOLDER = 0x7FFF0000
_MP3_FRAME = 1152
_OGG_HEADER, _OGG_LONGEST_PAGE = 27, 65_307


def is_cut_off(path: Path, kind: str, frames_lacking: int, log: str) -> bool:
    """`kind` and `log` are libsndfile's name of the format and its remarks on the header."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if kind in ("WAV", "WAVEX"):
            return _wav_end(file) > size
        if kind == "OGG":
            return _ogg_is_cut(file, size)
        if kind == "MP3":
            return frames_lacking > 2 * _MP3_FRAME and _mp3_states_its_length(file)
    return frames_lacking > 0 or "frame count" in log


def _wav_end(file: BinaryIO) -> int:
    """Where the samples should end, or 0 if the header does not say."""
    order = ">" if file.read(12).startswith(b"RIFX") else "<"
    while len(header := file.read(8)) == 8:
        name, length = struct.unpack(f"{order}4sI", header)
        if name == b"data":
            return int(file.tell() + length) if length < _PLACEHOLDER else 0
        file.seek(length + length % 2, os.SEEK_CUR)
    return 0


def _ogg_is_cut(file: BinaryIO, size: int) -> bool:
    """Whether the last page is not whole. A recorded stream may lack the mark of its end."""
    file.seek(max(0, size - _OGG_LONGEST_PAGE))
    tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS")) :]
    if len(page) < _OGG_HEADER:
        return True
    segments = page[_OGG_HEADER - 1]
    return len(page) < _OGG_HEADER + segments + sum(page[_OGG_HEADER : _OGG_HEADER + segments])


def _mp3_states_its_length(file: BinaryIO) -> bool:
    """Without such a frame the length is a guess from the bit rate."""
    tag = file.read(10)
    tag_bytes = sum(byte << 7 * (3 - place) for place, byte in enumerate(tag[6:]))
    file.seek(10 + tag_bytes if tag.startswith(b"ID3") else 0)
    first = file.read(64)
    return b"Xing" in first or b"Info" in first
