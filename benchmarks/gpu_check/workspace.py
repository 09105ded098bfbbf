"""The device under test, and the made-up corpus, models and jobs that the checks run on it."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch

from aac.common.files import file_digest, read_by_clip
from aac.config.experiment import Experiment, resolve, spectrogram_of
from aac.config.registry import HUB_PREFIX
from aac.config.runtime import Runtime
from aac.data.corpus import SPLITS, Clip, Corpus, Split
from aac.data.io.audio import read_audio, write_wav
from aac.data.layouts.clotho import FOLDERS, table_name
from aac.data.leakage.audio_fingerprint import SILENCE
from aac.data.synthetic import RATE, write_synthetic
from aac.data.vocabulary import Vocabulary
from aac.planning.sources import SourceFinder
from aac.stages.assembly import make_trainer, new_vocabulary
from aac.stages.base import with_upstream
from aac.stages.decode import DecodeJob
from aac.stages.keys import run_jobs
from aac.stages.lineage import share_fingerprints
from aac.store.layout import runs_folder
from aac.training.hardware import Hardware, claim_hardware
from aac.training.trainer import CaptionTrainer

Settings = Mapping[str, object]

CPU = Runtime()
#: In a setting, `made-up:FAMILY` stands for the folder of a small random model of that family.
MADE_UP = "made-up:"
#: An epoch is four steps.
_QUICK = {
    "epochs": 3,
    "lr": 0.005,
    "train.batch_size": 3,
    "train.warmup_epochs": 1,
    "stage1.epochs": 2,
}
_CLIPS = {"train": 12, "val": 6, "test": 6}


class PaddedHardware(Hardware):
    """It pads batches as a GPU does, on a CPU too. Batch norm counts that padding."""

    @property
    def accelerated(self) -> bool:
        return True


class Workspace:
    def __init__(self, folder: Path, gpu: bool) -> None:
        self.folder, self.gpu = folder, gpu
        self.runtime = Runtime(gpus=float(gpu))
        self._corpora: dict[int, Corpus] = {}

    @property
    def device_name(self) -> str:
        """What a step that ran on the device must have recorded."""
        return torch.cuda.get_device_name() if self.gpu else "cpu"

    def hardware(self, precision: str = "fp32", runtime: Runtime | None = None) -> Hardware:
        runtime = runtime or self.runtime
        claimed = claim_hardware(runtime, precision)
        assert claimed.device.type == ("cuda" if runtime.gpus else "cpu"), claimed
        return PaddedHardware(**vars(claimed))

    def experiment(self, settings: Settings) -> Experiment:
        return resolve("tiny", _QUICK, {key: self._located(v) for key, v in settings.items()})

    def job(self, settings: Settings, shared: bool = False) -> DecodeJob:
        """A run in a root of its own, or in one where checks share their features."""
        root = self.folder / "shared" if shared else Path(tempfile.mkdtemp(dir=self.folder))
        experiment = self.experiment(settings)
        sources = SourceFinder()(experiment)
        spectrogram = spectrogram_of(experiment)
        rate = sources.configs.get("extractor", {}).get("sampling_rate", spectrogram.sample_rate)
        corpus = self._corpus(rate)
        # As in a sweep, the fingerprints are there before a trial starts. Real ones need soxr.
        for split in (corpus.train, corpus.val):
            known = {clip.sha256: SILENCE for clip in split.clips}
            share_fingerprints(runs_folder(root), split, known)
        return run_jobs(root, corpus, experiment, 0, sources).decoding

    def prepare(self, job: DecodeJob, runtime: Runtime | None = None) -> DecodeJob:
        """Run the stages that come before training."""
        runtime = runtime or self.runtime
        for above in with_upstream([job]):
            if above.is_shared:
                above.run(runtime)
        return job

    def trainer(
        self, settings: Settings, precision: str = "fp32", runtime: Runtime | None = None
    ) -> tuple[CaptionTrainer, Vocabulary]:
        """Trainers with equal settings start from the same weights, features and proxies."""
        training = self.prepare(self.job(settings, shared=True), CPU).training
        vocabulary = new_vocabulary(training)
        return make_trainer(training, vocabulary, self.hardware(precision, runtime)), vocabulary

    def _located(self, value: object) -> object:
        if not isinstance(value, str) or not value.removeprefix(HUB_PREFIX).startswith(MADE_UP):
            return value
        from benchmarks.small_models import save  # `transformers` takes seconds to import

        prefix, _, family = value.partition(MADE_UP)
        if not (folder := self.folder / "models" / family).exists():
            # A CPU and a GPU draw different dropout masks from one seed.
            save(family, folder, dropout=False)
        return f"{prefix}{folder}"

    def _corpus(self, rate: int) -> Corpus:
        """The synthetic corpus's samples, played at `rate`, since resampling would need soxr."""
        if rate not in self._corpora:
            write_synthetic(original := self.folder / "corpus", seed=1, clips=_CLIPS)
            (folder := self.folder / f"corpus-{rate}").mkdir(exist_ok=True)

            def copied(clip: Clip) -> Clip:
                write_wav(path := folder / clip.name, read_audio(clip.path, RATE), rate)
                return replace(clip, path=path, sha256=file_digest(path))

            clips = {split: _clips(original, split) for split in SPLITS}
            train, val, test = (Split(name, tuple(map(copied, clips[name]))) for name in SPLITS)
            self._corpora[rate] = Corpus("synthetic", True, train, val, test)
        return self._corpora[rate]


def _clips(corpus: Path, split: str) -> list[Clip]:
    """Without the product's reader of tables, which needs pandas."""
    rows = read_by_clip(corpus / table_name(split))
    return [
        Clip(n, corpus / FOLDERS[split] / n, tuple(row.values())[1:]) for n, row in rows.items()
    ]
