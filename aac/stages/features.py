"""From a split's sound files to its log-mel frames."""

import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from aac.config.errors import InputError, listed
from aac.config.runtime import Runtime
from aac.config.settings import Spectrogram
from aac.data.audio import AudioError, read_audio
from aac.data.features import FILES, write_features
from aac.models.frontend import LogMel
from aac.stages.jobs import FeaturesJob, Frontend
from aac.training.hardware import claim_hardware

if TYPE_CHECKING:
    from aac.models.hub_frontend import HubFrontend


def run_features(job: FeaturesJob, redo: Collection[str] = ()) -> None:
    with job.step.claim():
        if not job.step.is_due(redo):
            return
        # One CPU thread, so that the frames do not depend on which sweep asked for them first.
        started, hardware = time.time(), claim_hardware(Runtime())
        write_features(job.step.work, _spectrograms(job))
        job.step.publish(FILES, [], started, **hardware.facts())


def make_frontend(described: Frontend) -> "LogMel | HubFrontend":
    if isinstance(described, Spectrogram):
        return LogMel(described)
    from aac.models.hub_frontend import HubFrontend

    return HubFrontend(described["family"], described["extractor"])


def _spectrograms(job: FeaturesJob) -> Iterator[NDArray[np.float32]]:
    frontend = make_frontend(job.frontend)
    unreadable = []
    for clip in job.split.clips:
        try:
            samples = read_audio(clip.path, frontend.sample_rate)
        except AudioError as error:
            unreadable.append(f"{clip.name!r} ({error})")
            continue
        if not unreadable:
            yield frontend(torch.from_numpy(samples)).numpy()
    if unreadable:
        raise InputError(
            f"In {job.split.clips[0].path.parent}, these files cannot be read as sound: "
            f"{listed(unreadable, 50)}. Replace them, or remove their rows from the table."
        )
