"""What each stage is asked to do, and the key that names it. Nothing here loads torch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aac.config.experiment import SPECS, Experiment, effective, plugins_of
from aac.config.fields import Value
from aac.config.plugins import KINDS
from aac.config.published import HUB_PREFIX, usual_tap
from aac.config.settings import SCRATCH, Decode, Spectrogram, Stage1
from aac.data.corpus import Clip, Corpus, Split
from aac.metrics import signature
from aac.metrics.sbert import SentenceModel
from aac.store.fingerprint import fingerprint
from aac.store.plugin_source import plugin_digest
from aac.store.steps import Step

#: Raising a stage's version gives all its steps new keys, so stored results are computed anew.
VERSIONS = {"features": 1, "encode": 1, "proxy": 1, "train": 1, "decode": 1}
VERSIONS["score"] = signature.VERSION

PART_CLIPS = 256
_ALSO_IN_STAGE1 = ("train.merge_validation", "train.tokens")

#: For a `transformers` encoder: its `family` and its `extractor`'s configuration.
Frontend = Spectrogram | Mapping[str, Any]


@dataclass(frozen=True)
class Weights:
    """A pretrained file or folder. Its content is in the key; its path is not."""

    path: Path
    sha256: str
    #: A `transformers` model's `config.json` and `preprocessor_config.json`.
    config: Mapping[str, Any] = field(default_factory=dict, compare=False)
    extractor: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Lineage:
    """What a run's weights have been through, in the runs that it started from too."""

    encoder_from_scratch: bool = False
    #: The caption digest of each split that they were trained on.
    splits: Sequence[str] = ()


@dataclass(frozen=True)
class Sources:
    """The pretrained files that a run reads."""

    encoder: Weights | None = None
    decoder: Weights | None = None
    #: A trained run, which replaces the others' weights.
    init: Weights | None = None
    inherited: Lineage = Lineage()
    #: Where `sbert_sim` is asked for: its model, or why that cannot be had.
    sbert: SentenceModel | str | None = None

    @property
    def configs(self) -> dict[str, Mapping[str, Any]]:
        parts = {"encoder": self.encoder, "decoder": self.decoder}
        configs = {name: part.config for name, part in parts.items() if part and part.config}
        if self.encoder and self.encoder.extractor:
            configs["extractor"] = self.encoder.extractor
        return configs


@dataclass(frozen=True)
class FeaturesPart:
    folder: Path
    clips: tuple[Clip, ...]
    frontend: Frontend


@dataclass(frozen=True)
class FeaturesJob:
    step: Step
    split: Split
    frontend: Frontend

    def parts(self) -> list[FeaturesPart]:
        """They outlive a stop. Those that another source made have other names."""
        clips, folder = self.split.clips, self.step.work / f"parts-{fingerprint('features')}"
        return [
            FeaturesPart(folder / f"{at}+{PART_CLIPS}", clips[at : at + PART_CLIPS], self.frontend)
            for at in range(0, len(clips), PART_CLIPS)
        ]


@dataclass(frozen=True)
class EncodeJob:
    step: Step
    features: FeaturesJob
    #: These three are of any one of the runs that share the step.
    experiment: Experiment
    seed: int
    sources: Sources

    @property
    def split(self) -> Split:
        return self.features.split

    @property
    def tap(self) -> int:
        return int(self.step.inputs["settings"]["fusion.tap"])


#: What a run reads of a split's sound.
AudioJob = FeaturesJob | EncodeJob


@dataclass(frozen=True)
class ProxyJob:
    step: Step
    settings: Stage1
    seed: int
    train: tuple[Split, ...]
    #: None where validation is merged into training.
    val: Split | None
    characters: bool = False


SharedJob = AudioJob | ProxyJob


def with_features(jobs: Iterable[SharedJob]) -> list[SharedJob]:
    """The jobs, and the features behind those that encode."""
    listed = list(jobs)
    return [*listed, *(job.features for job in listed if isinstance(job, EncodeJob))]


@dataclass(frozen=True)
class TrainJob:
    step: Step
    experiment: Experiment
    seed: int
    train: tuple[AudioJob, ...]
    #: None where validation is merged into training.
    val: AudioJob | None
    proxy: ProxyJob | None
    sources: Sources

    @property
    def captions(self) -> list[tuple[str, ...]]:
        return [captions for source in self.train for captions in source.split.captions]

    @property
    def lineage(self) -> Lineage:
        earlier = self.sources.inherited
        scratch = effective(self.experiment).get("encoder.weights") == SCRATCH
        splits = [source.split.caption_digest for source in self.train]
        return Lineage(earlier.encoder_from_scratch or scratch, [*earlier.splits, *splits])

    @property
    def upstream(self) -> list[SharedJob]:
        return [job for job in (*self.train, self.val, self.proxy) if job]


@dataclass(frozen=True)
class DecodeJob:
    step: Step
    training: TrainJob
    test: AudioJob

    @property
    def splits(self) -> list[AudioJob]:
        return [job for job in (self.training.val, self.test) if job]


@dataclass(frozen=True)
class ScoreJob:
    """The end of a run, from which all its other jobs can be reached."""

    step: Step
    decoding: DecodeJob


def run_jobs(
    root: Path, corpus: Corpus, experiment: Experiment, seed: int, sources: Sources | None = None
) -> ScoreJob:
    """The jobs of one configuration at one seed."""
    return JobMaker(root, corpus).runs(experiment, [seed], sources or Sources())[0]


class JobMaker:
    """A shared step is keyed once, however many runs read it."""

    def __init__(self, root: Path, corpus: Corpus) -> None:
        self._root, self._corpus = root, corpus
        self._shared: dict[str, Step] = {}

    def runs(
        self, experiment: Experiment, seeds: Iterable[int], sources: Sources
    ) -> list[ScoreJob]:
        corpus, merged = self._corpus, experiment.train.merge_validation
        features, settings = (
            self._features(experiment, sources),
            keyed_settings(experiment, sources),
        )
        decoding = _take(settings, ["decode"])
        scoring = _take(
            settings, ["score", *(own.name for own in plugins_of(experiment, "metric"))]
        )
        if stage1 := _take(dict(settings), ["stage1"]):
            stage1 |= {p: settings[p] for p in _ALSO_IN_STAGE1 if p in settings}
        captions, references = ([s.caption_digest for s in corpus.splits[at:][:2]] for at in (0, 1))
        keys, jobs = [job.step.key for job in features], []
        for seed in seeds:
            audio: Sequence[AudioJob] = features
            if "encoder.stored" in settings:
                audio = self._encodings(features, experiment, settings, seed, sources)
            learns, chooses = (tuple(audio[:2]), None) if merged else ((audio[0],), audio[1])
            proxy = None
            if stage1:
                proxy = ProxyJob(
                    self._shared_step("proxy", settings=stage1, seed=seed, captions=captions),
                    experiment.stage1,
                    seed,
                    tuple(source.split for source in learns),
                    None if merged else corpus.val,
                    experiment.train.characters,
                )
            train = _step(
                "train",
                self._root,
                settings=settings,
                seed=seed,
                captions=captions,
                features=keys[:2],
                proxy=proxy and proxy.step.key,
            )
            decode = _step("decode", train, settings=decoding, features=keys[2])
            score = _step("score", decode, references=references, **scoring)
            training = TrainJob(train, experiment, seed, learns, chooses, proxy, sources)
            jobs.append(ScoreJob(score, DecodeJob(decode, training, audio[2])))
        return jobs

    def _features(self, experiment: Experiment, sources: Sources) -> list[FeaturesJob]:
        frontend: Frontend = experiment.frontend.spectrogram
        if sources.encoder and sources.encoder.config:
            family = sources.encoder.config["model_type"]
            frontend = {"family": family, "extractor": sources.encoder.extractor}
        own = frontend._asdict() if isinstance(frontend, Spectrogram) else frontend
        return [
            FeaturesJob(
                self._shared_step("features", settings=own, audio=s.audio_digest), s, frontend
            )
            for s in self._corpus.splits
        ]

    def _encodings(
        self,
        features: Sequence[FeaturesJob],
        experiment: Experiment,
        settings: Mapping[str, Value],
        seed: int,
        sources: Sources,
    ) -> list[EncodeJob]:
        """Keyed by all that the outputs depend on. A run that reads no tap shares the usual one."""
        groups = ["encoder", *(own.name for own in plugins_of(experiment, "encoder"))]
        tap = settings.get("fusion.tap", usual_tap(experiment.encoder.name))
        own = _take(dict(settings), groups) | {"fusion.tap": tap}
        if sources.init:
            own["train.init"] = settings["train.init"]
        inputs = {"settings": own, "seed": None if sources.encoder or sources.init else seed}
        steps = [self._shared_step("encode", features=job.step.key, **inputs) for job in features]
        return [
            EncodeJob(step, job, experiment, seed, sources)
            for step, job in zip(steps, features, strict=True)
        ]

    def _shared_step(self, stage: str, **inputs: object) -> Step:
        if (name := repr((stage, inputs))) not in self._shared:
            self._shared[name] = _step(stage, self._root, **inputs)
        return self._shared[name]


def _step(stage: str, home: Path | Step, **inputs: object) -> Step:
    return Step.keyed(stage, home, {"version": VERSIONS[stage], **inputs})


def decodings_of(trained: Step) -> list[Decode]:
    """The settings that a stored run has been decoded with, the earliest first."""
    steps = [Step("decode", folder, trained) for folder in trained.folder.glob("decode/*/")]
    records = sorted(filter(None, map(Step.record, steps)), key=lambda record: record.started)
    return [
        Decode(**{path.partition(".")[2]: value for path, value in r.inputs["settings"].items()})
        for r in records
    ]


def keyed_settings(experiment: Experiment, sources: Sources) -> dict[str, Value]:
    """The settings as keys hash them: files by their content, and plug-ins with their source."""
    settings = {
        path: value
        for path, value in effective(experiment).items()
        if path not in SPECS or value != SPECS[path].neutral
    }
    hub = experiment.encoder.name.startswith(HUB_PREFIX)
    files = {"encoder.name" if hub else "encoder.weights": sources.encoder}
    files |= {"decoder.weights": sources.decoder, "train.init": sources.init}
    settings |= {path: f"sha256:{file.sha256}" for path, file in files.items() if file}
    if isinstance(sources.sbert, SentenceModel):
        settings["score.sbert_model"] = f"sha256:{sources.sbert.sha256}"
    for own in (own for kind in KINDS for own in plugins_of(experiment, kind)):
        settings[f"{own.name}.(source)"] = plugin_digest(own.cls)
    return settings


def _take(settings: dict[str, Value], groups: list[str]) -> dict[str, Value]:
    starts = tuple(f"{group}." for group in groups)
    return {path: settings.pop(path) for path in list(settings) if path.startswith(starts)}
