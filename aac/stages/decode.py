"""From a run's weights to its captions for one evaluation set."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from aac.common.files import write_csv
from aac.common.shared_disk import refresh
from aac.config.registry import StageSpec
from aac.config.settings import Decode
from aac.data.pooling import EvaluationSet
from aac.stages.base import Context, Job, Outputs
from aac.stages.encode import ENCODER_SECONDS
from aac.stages.features import AudioJob
from aac.stages.keys import RunPlanner
from aac.stages.train import TrainJob, audio_of
from aac.store.layout import CAPTION_COLUMNS, captions_file
from aac.store.steps import SIBLINGS, Claim, Step


@StageSpec(name="decode", order=50, noun="captions", inside="train")
@dataclass(frozen=True)
class DecodeJob(Job):
    training: TrainJob
    evaluation: EvaluationSet
    #: Its test split, after its validation split unless the run was trained on that.
    splits: tuple[AudioJob, ...]
    #: In an ensemble, the decodings of its other members. It lies in its first member's folder.
    others: tuple["DecodeJob", ...] = ()

    @classmethod
    def plan(cls, run: RunPlanner) -> Iterator[Self]:
        (training,) = run.jobs["train"]
        for each in run.data.evaluation_sets:
            test = audio_of(run, each.test)
            splits = (training.val, test) if each.val and training.val else (test,)
            inputs: dict[str, object] = {"settings": run.settings_of("decode")}
            inputs["features"] = test.features_key
            if each.name:  # its audio may be that of the run's own test split
                inputs["further"] = True
            reads = (training, *splits)
            yield cls(run.step("decode", reads, **inputs), reads, training, each, splits)

    @classmethod
    def ensemble(cls, run: RunPlanner, members: Sequence[Self]) -> Self:
        """One decoding by the models of several, which are of one evaluation set."""
        first, *others = members
        inputs = {k: v for k, v in first.step.inputs.items() if k not in ("train", "code")}
        inputs["settings"] = {**inputs["settings"], "ensemble": True}
        inputs["others"] = [each.training.step.key for each in others]
        reads = tuple({job.step: job for each in members for job in each.reads}.values())
        step = run.step("decode", reads, **inputs)
        return cls(step, reads, first.training, first.evaluation, first.splits, tuple(others))

    @property
    def members(self) -> list["DecodeJob"]:
        return [self, *self.others]

    def compute(self, claim: Claim, context: Context) -> Outputs:
        from aac.stages.assembly import trained_model
        from aac.training.captioning import caption_together
        from aac.training.hardware import claim_hardware

        hardware, experiment = claim_hardware(context.runtime), self.training.experiment
        base_model, files = self.training.sources.paths.get("decoder"), []
        folders = (each.training.step.folder for each in self.members)
        trained = [trained_model(experiment, each, hardware, base_model) for each in folders]
        models, vocabulary = [model for model, _ in trained], trained[0][1]
        for index, job in enumerate(self.splits):
            audio = [each.splits[index].open() for each in self.members]
            begun = time.perf_counter()
            texts = caption_together(models, vocabulary, audio, experiment.decode)
            seconds = time.perf_counter() - begun
            names = [clip.name for clip in job.split.clips]
            files.append(captions_file(job.split.name))
            write_csv(claim.draft / files[-1], CAPTION_COLUMNS, zip(names, texts, strict=True))
        others = {s.key: s.require().content for s in (job.training.step for job in self.others)}
        details = {SIBLINGS: others} if others else _inference_time(self.splits[-1], seconds)
        return Outputs(files, hardware.facts() | {"details": details})


def _inference_time(test: AudioJob, seconds: float) -> dict[str, float]:
    """With stored outputs, the encoder's share was timed when they were stored, or is not known."""
    stored = test.step.require().details.get(ENCODER_SECONDS) if test.step.stage == "encode" else 0
    return {} if stored is None else {"clip_seconds": (seconds + stored) / len(test.split.clips)}


def decodings_of(trained: Step) -> list[Decode]:
    """The settings that a stored run has been decoded with, the earliest first."""
    steps = [Step("decode", folder, trained) for folder in refresh(trained.folder / "decode")]
    records = sorted(filter(None, map(Step.record, steps)), key=lambda record: record.started)
    return [
        Decode(**{path.partition(".")[2]: value for path, value in r.inputs["settings"].items()})
        for r in records
        if SIBLINGS not in r.details
    ]
