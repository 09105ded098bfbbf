"""The jobs of a run, each with the key that names its step. Nothing here loads torch."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from aac.config.experiment import SPECS, Experiment, effective, options_of, plugins_of
from aac.config.fields import Value
from aac.config.plugins import KINDS
from aac.config.published import HUB_PREFIX, usual_tap
from aac.config.settings import Spectrogram
from aac.data.corpus import Corpus
from aac.metrics import signature
from aac.metrics.sbert import SentenceModel
from aac.stages.jobs import (
    AudioJob,
    DecodeJob,
    EncodeJob,
    FeaturesJob,
    Frontend,
    ProxyJob,
    ScoreJob,
    Sources,
    TrainJob,
)
from aac.store.plugin_inputs import keyed_inputs
from aac.store.plugin_source import plugin_digest
from aac.store.steps import Step

#: Raising a stage's version gives all its steps new keys, so stored results are computed anew.
VERSIONS = {"features": 1, "encode": 1, "proxy": 1, "train": 1, "decode": 1}
VERSIONS["score"] = signature.VERSION

_ALSO_IN_STAGE1 = ("train.merge_validation", "train.tokens")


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
        settings |= keyed_inputs(own, options_of(experiment, own))
    return settings


def _take(settings: dict[str, Value], groups: list[str]) -> dict[str, Value]:
    starts = tuple(f"{group}." for group in groups)
    return {path: settings.pop(path) for path in list(settings) if path.startswith(starts)}
