"""From a split's audio files to its log-mel frames, in parts that can be made at the same time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from aac.common.errors import InputError, listed
from aac.common.files import digest
from aac.config.experiment import Experiment, components_of, spectrogram_of
from aac.config.frontends import Spectrogram, Waveform, feature_size
from aac.config.registry import AUDIO_FAMILIES, EncoderSpec, StageSpec
from aac.config.runtime import Runtime
from aac.data.corpus import Clip, Split
from aac.data.features import FILES, Encoded, Features, are_whole, join_features, write_features
from aac.data.io.audio import AudioError, read_audio
from aac.stages.base import Context, Job, Outputs
from aac.stages.keys import RunPlanner
from aac.store.lease import Lease
from aac.store.steps import Claim

if TYPE_CHECKING:
    from aac.models.frontend import LogMel, Samples
    from aac.models.hub_frontend import HubFrontend

PART_CLIPS = 256
_HUB_FRAMES_PER_SECOND = 100

#: For a `transformers` encoder: its `family` and its `extractor`'s configuration.
Frontend = Spectrogram | Waveform | Mapping[str, Any]


@dataclass(frozen=True)
class AudioJob(Job):
    """What a run reads of a split's audio: its features, or a frozen encoder's outputs."""

    split: Split
    frontend: Frontend

    @property
    def features_key(self) -> str:
        return (self.reads[0] if self.reads else self).step.key

    def open(self, *others: "AudioJob") -> Features | Encoded:
        """Its result, followed by those of other splits."""
        raise NotImplementedError


@dataclass(frozen=True)
class FeaturesPart:
    folder: Path
    clips: tuple[Clip, ...]
    frontend: Frontend

    def run(self, patience: float | None = None) -> None:
        """Raises `Held` if another process is making the part, and for longer than `patience`."""
        from aac.training.hardware import claim_hardware

        if are_whole(self.folder):
            return
        with Lease(self.folder, patience):
            if not are_whole(self.folder):
                # One CPU thread, so that the frames do not depend on which sweep asked first.
                claim_hardware(Runtime())
                write_features(self.folder, self._spectrograms())

    def _spectrograms(self) -> Iterator[NDArray[np.float32]]:
        import torch

        frontend, faults = make_frontend(self.frontend), []
        for clip in self.clips:
            try:
                samples = read_audio(clip.path, frontend.sample_rate, clip.segment)
                # These frames will be found by the digest that the file had while planning.
                if not clip.is_unchanged():
                    raise AudioError("its content has changed")
            except (AudioError, OSError) as error:
                faults.append(f"{clip.path} ({error})")
                continue
            if not faults:
                yield frontend(torch.from_numpy(samples)).numpy()
        if faults:
            raise InputError(
                f"These files have changed since the sweep began, or this node does not see them: "
                f"{listed(faults, 50)}. Run the same command again."
            )


@StageSpec(name="features", order=10, noun="audio features", runs_on="tasks", shared=True)
@dataclass(frozen=True)
class FeaturesJob(AudioJob):
    @classmethod
    def plan(cls, run: RunPlanner) -> Iterator[Self]:
        frontend = frontend_of(run.experiment, run.sources.configs)
        settings = frontend if isinstance(frontend, Mapping) else frontend._asdict()
        for split in run.data.splits:
            step = run.step("features", settings=settings, audio=split.audio_digest)
            yield cls(step, (), split, frontend)

    def parts(self) -> list[FeaturesPart]:
        """The parts survive an interruption. Those made under a kept edit have different names."""
        clips = self.split.clips
        folder = self.step.work / f"parts-{digest(self.step.kept)}"
        return [
            FeaturesPart(folder / f"{at}+{PART_CLIPS}", clips[at : at + PART_CLIPS], self.frontend)
            for at in range(0, len(clips), PART_CLIPS)
        ]

    def compute(self, claim: Claim, context: Context) -> Outputs:
        """Make the parts that no earlier attempt and no other worker has, and join them."""
        from aac.training.hardware import claim_hardware

        hardware, parts, faults = claim_hardware(Runtime()), self.parts(), []
        for part in parts:
            try:
                part.run()
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise InputError("\n".join(faults))
        join_features(claim.draft, [part.folder for part in parts])
        return Outputs(FILES, hardware.facts())

    def open(self, *others: AudioJob) -> Features:
        return Features(*(job.step.folder for job in (self, *others)))

    def disk_bytes(self, measure: bool) -> int:
        seconds = sum(clip.seconds for clip in self.split.clips)
        return math.prod(feature_shape(self.frontend, seconds)) * np.float32().itemsize


def frontend_of(experiment: Experiment, configs: Mapping[str, Any]) -> Frontend:
    """`configs` are those of the model's `transformers` parts."""
    if "encoder" not in configs:
        own = (each.input for each in components_of(experiment, EncoderSpec) if each.input)
        return next(own, spectrogram_of(experiment))
    return {"family": configs["encoder"]["model_type"], "extractor": configs["extractor"]}


def make_frontend(described: Frontend) -> "LogMel | Samples | HubFrontend":
    if isinstance(described, Waveform):
        from aac.models.frontend import Samples

        return Samples(described)
    if isinstance(described, Spectrogram):
        from aac.models.frontend import LogMel

        return LogMel(described)
    from aac.models.hub_frontend import HubFrontend

    return HubFrontend(described["family"], described["extractor"])


def feature_shape(frontend: Frontend, seconds: float) -> tuple[int, int]:
    """The frames and bands of a clip, to within a few frames."""
    if isinstance(frontend, Spectrogram | Waveform):
        return feature_size(frontend, seconds)
    extractor = frontend["extractor"]
    if AUDIO_FAMILIES[frontend["family"]].waveform:
        return max(1, round(seconds * extractor["sampling_rate"])), 1
    frames = max(1, math.ceil(round(seconds * _HUB_FRAMES_PER_SECOND, 6)))
    return frames, extractor.get("num_mel_bins") or extractor["feature_size"]
