"""What each stage is asked to do, and the key that names it. Nothing here loads torch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from aac.config.experiment import Experiment, effective
from aac.config.settings import Spectrogram, Stage1
from aac.data.corpus import Corpus, Split
from aac.store.steps import Step

#: Raising a stage's version gives all its steps new keys, so stored results are computed anew.
VERSIONS = {"features": 1, "proxy": 1, "train": 1, "decode": 1, "score": 1}


@dataclass(frozen=True)
class Weights:
    """A pretrained checkpoint. Its content is in the key; its path is not."""

    path: Path
    sha256: str


@dataclass(frozen=True)
class FeaturesJob:
    step: Step
    split: Split
    spectrogram: Spectrogram


@dataclass(frozen=True)
class ProxyJob:
    step: Step
    settings: Stage1
    seed: int
    train: Split
    val: Split


@dataclass(frozen=True)
class TrainJob:
    step: Step
    experiment: Experiment
    seed: int
    train: FeaturesJob
    val: FeaturesJob
    proxy: ProxyJob | None
    weights: Weights | None


@dataclass(frozen=True)
class DecodeJob:
    step: Step
    training: TrainJob
    test: FeaturesJob

    @property
    def splits(self) -> tuple[FeaturesJob, FeaturesJob]:
        return self.training.val, self.test


@dataclass(frozen=True)
class ScoreJob:
    """The end of a run, from which all its other jobs can be reached."""

    step: Step
    decoding: DecodeJob


def run_jobs(
    root: Path, corpus: Corpus, experiment: Experiment, seed: int, weights: Weights | None = None
) -> ScoreJob:
    """The jobs of one configuration at one seed."""

    def step(stage: str, home: Path | Step, **inputs: object) -> Step:
        return Step.keyed(stage, home, {"version": VERSIONS[stage], **inputs})

    spectrogram = experiment.frontend.spectrogram
    train, val, test = (
        FeaturesJob(
            step("features", root, settings=spectrogram._asdict(), audio=split.audio_digest),
            split,
            spectrogram,
        )
        for split in corpus.splits
    )
    settings = effective(experiment)
    decoding = {path: settings.pop(path) for path in list(settings) if path.startswith("decode.")}
    captions = [corpus.train.caption_digest, corpus.val.caption_digest]
    if weights is not None:
        settings["encoder.weights"] = f"sha256:{weights.sha256}"

    proxy = None
    if stage1 := {path: value for path, value in settings.items() if path.startswith("stage1.")}:
        proxy_step = step("proxy", root, settings=stage1, seed=seed, captions=captions)
        proxy = ProxyJob(proxy_step, experiment.stage1, seed, corpus.train, corpus.val)

    train_step = step(
        "train",
        root,
        settings=settings,
        seed=seed,
        captions=captions,
        features=[train.step.key, val.step.key],
        proxy=proxy and proxy.step.key,
    )
    decode_step = step("decode", train_step, settings=decoding, features=test.step.key)
    references = [corpus.val.caption_digest, corpus.test.caption_digest]
    training = TrainJob(train_step, experiment, seed, train, val, proxy, weights)
    return ScoreJob(
        step("score", decode_step, references=references), DecodeJob(decode_step, training, test)
    )
