"""From a split's features to a frozen encoder's last stage and its tap for x_low."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

from aac.common.files import write_json
from aac.config.experiment import Experiment, effective
from aac.config.registry import StageSpec
from aac.data.features import INDEX, Encoded, Features, stage_files, writing
from aac.stages import estimates
from aac.stages.base import Context, Outputs
from aac.stages.features import AudioJob
from aac.stages.keys import RunPlanner
from aac.stages.lineage import has_other_parent, parent_details
from aac.stages.sources import Sources, encoders_of, starts_pretrained
from aac.store.layout import WEIGHTS
from aac.store.steps import Claim

if TYPE_CHECKING:
    from aac.models.encoders.base import AudioEncoder
    from aac.stages.train import TrainJob

#: Among a record's details: the time of the encoder's passes, without building it or any writing.
ENCODER_SECONDS = "encoder_seconds"


@StageSpec(name="encode", order=20, noun="an encoder's stored outputs", shared=True)
@dataclass(frozen=True)
class EncodeJob(AudioJob):
    #: These four are of any one of the runs that share the step.
    experiment: Experiment
    seed: int
    sources: Sources
    parent: "TrainJob | None"

    @classmethod
    def plan(cls, run: RunPlanner) -> Iterator[Self]:
        """Keyed by all that the outputs depend on. A run that reads no tap shares the usual one."""
        if "encoder.stored" not in run.settings:
            return
        experiment, sources, keyed, parent = run.experiment, run.sources, run.settings, run.parent
        # A parent with a frozen encoder passes on the one that it began with.
        while parent and parent.experiment.encoder.frozen:
            experiment, sources = parent.experiment, parent.sources
            keyed, parent = parent.step.inputs["settings"], parent.parent
        uses = encoders_of(experiment, sources.configs)
        groups = ("encoder", *(each.name for each in uses))
        settings = {p: value for p, value in keyed.items() if p.partition(".")[0] in groups}
        settings["encoder.stored"] = True
        usual = [each.tap for each in uses if each.stages][-1]
        settings["fusion.tap"] = run.settings.get("fusion.tap", usual)
        if sources.init:
            settings["train.init"] = keyed["train.init"]
        inputs = {
            "settings": settings,
            "seed": None if sources.init or starts_pretrained(experiment, sources) else run.seed,
        }
        if parent:
            inputs |= {"seed": run.seed, "parent": parent.step.key}
        for job in run.jobs["features"]:
            reads = (job, parent) if parent else (job,)
            step = run.step("encode", reads, uses, features=job.step.key, **inputs)
            yield cls(step, reads, job.split, job.frontend, experiment, run.seed, sources, parent)

    def is_due(self) -> bool:
        return self.step.is_due() or has_other_parent(self.step, self.parent)

    @property
    def tap(self) -> int:
        return int(self.step.inputs["settings"]["fusion.tap"])

    def compute(self, claim: Claim, context: Context) -> Outputs:
        import torch

        from aac.training.hardware import claim_hardware, cuda_modes
        from aac.training.loading import batches_in_order, load_frames, moved, prefetched

        hardware, encoder = claim_hardware(context.runtime), self._encoder().eval()
        hardware.place(encoder)
        last, features = len(encoder.widths), Features(self.reads[0].step.folder)
        stages, device = sorted({min(self.tap, last), last}), hardware.device
        batches = batches_in_order(features, device)
        loaded = prefetched(partial(load_frames, features, device=device), batches, device)
        begun, writing_seconds = time.perf_counter(), 0.0
        with ExitStack() as files, cuda_modes(tf32=False), torch.no_grad():
            writers = [files.enter_context(writing(claim.draft, stage_files(n))) for n in stages]
            for clips, frames in zip(batches, loaded, strict=True):
                outputs = encoder(moved(frames, device), stages)
                on_host = [(values.cpu(), lengths.tolist()) for values, lengths in outputs]
                encoded = time.perf_counter()
                for add, (values, lengths) in zip(writers, on_host, strict=True):
                    for clip, row, length in zip(clips, values, lengths, strict=True):
                        add(clip, row[:length].numpy())
                writing_seconds += time.perf_counter() - encoded
            timed = {ENCODER_SECONDS: time.perf_counter() - begun - writing_seconds}
        write_json(claim.draft / INDEX, {"stages": stages, "lengths": features.lengths.tolist()})
        facts = hardware.facts() | {"details": {**parent_details(self.parent), **timed}}
        return Outputs([INDEX, *(f for n in stages for f in stage_files(n))], facts)

    def _encoder(self) -> "AudioEncoder":
        """With the weights that each run on its outputs starts from, and so ends with."""
        from aac.models.encoders.build import make_encoder
        from aac.training.checkpoint import load_tensors

        sources = self.sources
        encoder = make_encoder(
            self.experiment, self.seed, sources.configs, sources.paths.get("encoder")
        )
        if sources.init is not None:
            trained = load_tensors(sources.init.path / WEIGHTS)[0]
            encoder.load_state_dict(
                {key: trained[f"encoder.{key}"] for key in encoder.state_dict()}
            )
        elif sources.encoder is not None:
            encoder.load(sources.encoder.path)
        return encoder

    def open(self, *others: AudioJob) -> Encoded:
        return Encoded(*(job.step.folder for job in (self, *others)))

    def experiments(self) -> list[Experiment]:
        return [self.experiment]

    def name(self) -> str:
        seed = "" if self.step.inputs["seed"] is None else f" seed {self.seed}"
        encoder = effective(self.experiment)["encoder.name"]
        return f"encoder {encoder}{seed}  {self.split.name} clips"

    def outcome(self) -> str:
        return "outputs stored"

    def disk_bytes(self, measure: bool) -> int | None:
        try:
            return estimates.encoded_bytes(self, measure)
        except estimates.NotKnown:
            return None
