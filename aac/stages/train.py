"""From features and proxies to the weights of the epoch that is best on validation."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

from aac.config.experiment import (
    Experiment,
    components_of,
    effective,
    selecting_metric,
)
from aac.config.registry import AugmentSpec, DecoderSpec, LossSpec, MetricSpec, StageSpec
from aac.config.settings import SCRATCH
from aac.data.corpus import Split
from aac.data.pooling import TrainingSplit
from aac.metrics.names import SPECS, with_their_inputs
from aac.stages import estimates
from aac.stages.base import Context, Job, Outputs
from aac.stages.features import AudioJob
from aac.stages.keys import RunPlanner
from aac.stages.lineage import has_other_parent
from aac.stages.proxy import ProxyJob
from aac.stages.sources import Lineage, Sources, encoders_of
from aac.store.results import read_history
from aac.store.steps import Claim


@StageSpec(name="train", order=40, noun="a trained run")
@dataclass(frozen=True)
class TrainJob(Job):
    experiment: Experiment
    seed: int
    #: The audio of each training split, and which of its clips are kept.
    train: tuple[AudioJob, ...]
    splits: tuple[TrainingSplit, ...]
    #: None where validation is merged into training.
    val: AudioJob | None
    proxy: ProxyJob | None
    sources: Sources
    parent: "ParentJob | None"

    @classmethod
    def plan(cls, run: RunPlanner) -> Iterator[Self]:
        experiment, data, parent = run.experiment, run.data, run.parent
        train = tuple(audio_of(run, each.whole) for each in data.train)
        val = audio_of(run, data.val) if data.val else None
        heard, proxy = (*train, val) if val else train, next(iter(run.jobs["proxy"]), None)
        uses = [
            *encoders_of(experiment, run.sources.configs),
            *components_of(experiment, DecoderSpec),
            *components_of(experiment, LossSpec),
            *components_of(experiment, AugmentSpec),
            *_selecting_code(experiment),
        ]
        reads = (*heard, *filter(None, [proxy, parent]))
        texts = [*(each.kept for each in data.train), *filter(None, [data.val])]
        step = run.step(
            "train",
            reads,
            uses,
            settings=run.training_settings,
            seed=run.seed,
            captions=[split.caption_digest for split in texts],
            features=[job.features_key for job in heard],
            proxy=proxy and proxy.step.key,
            **({"parent": parent.step.key} if parent else {}),
        )
        facts = experiment, run.seed, train, data.train, val, proxy, run.sources, parent
        yield cls(step, reads, *facts)

    def is_due(self) -> bool:
        return self.step.is_due() or has_other_parent(self.step, self.parent)

    def compute(self, claim: Claim, context: Context) -> Outputs | None:
        from aac.stages.training_run import train

        return train(self, claim, context)

    @property
    def captions(self) -> list[tuple[str, ...]]:
        return [captions for each in self.splits for captions in each.kept.captions]

    @property
    def chain(self) -> list["TrainJob"]:
        """Its planned ancestors, the earliest first, and then itself."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def lineage(self) -> Lineage:
        """All but the run's own fingerprints, which training adds."""
        earlier = self.sources.inherited
        scratch = effective(self.experiment).get("encoder.weights") == SCRATCH
        splits = [each.kept.caption_digest for each in self.splits]
        return replace(
            earlier,
            encoder_from_scratch=earlier.encoder_from_scratch or scratch,
            splits=[*earlier.splits, *splits],
        )

    def epochs_left(self) -> int:
        return self.experiment.train.epochs - len(read_history(self.step, work=True))

    def experiments(self) -> list[Experiment]:
        return [self.experiment]

    def disk_bytes(self, measure: bool) -> int | None:
        stored = estimates.stored_bytes(self, measure)
        return stored and stored.weights


@dataclass(frozen=True)
class ParentJob(TrainJob):
    """A training as its children read it. The same step may also be a row's own training."""

    #: What it is, such as `wavcaps → audiocaps`.
    title: str

    @classmethod
    def of(cls, job: TrainJob, title: str) -> Self:
        return cls(**{each.name: getattr(job, each.name) for each in fields(job)}, title=title)

    @property
    def is_shared(self) -> bool:
        return True

    def name(self) -> str:
        return f"parent {self.title} seed {self.seed}"

    def outcome(self) -> str:
        return f"trained (epoch {self.step.require().details['chosen_epoch']})"


def _selecting_code(experiment: Experiment) -> list[MetricSpec]:
    """The metric that chooses the epoch, and those that it is computed from."""
    if (metric := selecting_metric(experiment)) is None:
        return []
    return [metric] if metric.cls else [SPECS[n] for n in sorted(with_their_inputs([metric.name]))]


def audio_of(run: RunPlanner, split: Split) -> AudioJob:
    jobs: list[AudioJob] = run.jobs["encode"] or run.jobs["features"]
    return next(job for job in jobs if job.split is split)
