"""Each clip's digest, fingerprint and source ids, and the file in which a run stores them."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from aac.common.digest_cache import current_digest
from aac.common.errors import InputError
from aac.common.files import replacing
from aac.data.corpus import Clip, Split, content_id
from aac.data.io.audio import AudioError
from aac.data.leakage.audio_fingerprint import VERSION, audio_fingerprint, read_for_fingerprint
from aac.data.leakage.matching import Identity


def identities(clips: Sequence[Clip], fingerprints: Mapping[str, bytes]) -> list[Identity]:
    """`fingerprints` are those already known, by file digest. Any other clip's file is read."""
    return [
        Identity(clip.sha256, fingerprints[clip.sha256], clip.sources, clip.path)
        if clip.sha256 in fingerprints
        else _read_identity(clip)
        for clip in clips
    ]


def _read_identity(clip: Clip) -> Identity:
    try:
        fingerprint = audio_fingerprint(read_for_fingerprint(clip.path, clip.segment))
        sha256 = content_id(current_digest(clip.path), clip.segment)
        if clip.sha256 not in ("", sha256):
            raise AudioError("its content has changed")
    except (AudioError, OSError) as error:
        raise InputError(
            f"{clip.path} has changed since the sweep began, or this node does not see it "
            f"({error}). Run the same command again."
        ) from error
    return Identity(sha256, fingerprint, clip.sources, clip.path)


def identities_file(split: Split) -> str:
    """The file's name depends only on its content, so runs on one split can share it."""
    return f"fingerprints-{VERSION}-{split.identity_digest}.safetensors"


def write_identities(path: Path, split: Split, fingerprints: Mapping[str, bytes]) -> None:
    """Paths are written from `split.folder`, so the file is the same wherever the corpus lies."""
    clips = identities(split.clips, fingerprints)
    rows = [
        [each.sha256, len(each.fingerprint), each.sources, os.path.relpath(clip.path, split.folder)]
        for each, clip in zip(clips, split.clips, strict=True)
    ]
    parts = {"clips": json.dumps(rows).encode()}
    parts["fingerprints"] = b"".join(each.fingerprint for each in clips)
    parts["checksum"] = _checksum(parts)
    with replacing(path) as temporary:
        temporary.write_bytes(save({n: np.frombuffer(part, np.uint8) for n, part in parts.items()}))


def read_identities(path: Path, folder: Path) -> list[Identity] | None:
    """None if the file is absent or damaged. `folder` is where the clips' audio was."""
    if not (stored := _whole_parts(path)):
        return None
    parts = {name: array.tobytes() for name, array in stored.items()}
    clips, start = [], 0
    for sha256, size, sources, file in json.loads(parts["clips"]):
        fingerprint = parts["fingerprints"][start : start + size]
        clips.append(Identity(sha256, fingerprint, tuple(sources), folder / file))
        start += size
    return clips


def has_identities(path: Path) -> bool:
    """Whether the file is there and whole."""
    return bool(_whole_parts(path))


def _whole_parts(path: Path) -> dict[str, Any]:
    with suppress(OSError, SafetensorError, KeyError):
        if _checksum(parts := load_file(path)) == parts["checksum"].tobytes():
            return parts
    return {}


def _checksum(parts: Mapping[str, Any]) -> bytes:
    checksum = hashlib.sha256(parts["clips"])
    checksum.update(parts["fingerprints"])
    return checksum.digest()
