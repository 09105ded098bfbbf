"""What a configuration needs of the corpus and the disk, checked before any work."""

from collections.abc import Iterable
from pathlib import Path

from aac.config.errors import InputError
from aac.config.experiment import Experiment
from aac.config.runtime import cache_folder
from aac.config.settings import PUBLISHED, SCRATCH
from aac.data.corpus import Corpus
from aac.stages.jobs import Weights
from aac.store.digest_cache import cached_digests

_CHECKPOINTS = {"cnn10": "Cnn10_mAP=0.380.pth"}
_ZENODO = "https://zenodo.org/records/3987831"


def check_corpus(corpus: Corpus, experiments: Iterable[Experiment]) -> list[str]:
    """Refuse what this corpus cannot run, and return notes on what it runs only in part."""
    for split in (corpus.val, corpus.test):
        if len(split.clips) < 2:
            raise InputError(
                f"The {split.name} split of {corpus.name} has one clip. CIDEr-D weighs words by "
                "how few clips have them, so it needs two or more. Add clips to that split."
            )
    wanted = sorted({e.stage1.m for e in experiments if e.proxy.weight > 0})
    return [note for m in wanted for note in _check_m(corpus, m)]


def _check_m(corpus: Corpus, m: int) -> list[str]:
    without = "lambda=0 to train without the proxy loss"
    counts = sorted(map(len, corpus.train.captions), reverse=True)
    if len(counts) < 2:
        raise InputError(
            f"Stage 1 tells training clips apart, and {corpus.name} has one. "
            f"Add clips, or use {without}."
        )
    largest = counts[len(counts) // 2]  # more than half the clips have this many
    if m > largest:
        remedy = f"The nearest valid choice is m={largest}; or use" if largest > 1 else "Use"
        raise InputError(
            f"m={m} needs {m} captions per training clip, but {corpus.name} has {largest}. "
            f"{remedy} {without}."
        )
    if sum(len(captions) > 1 for captions in corpus.val.captions) < 2:
        raise InputError(
            "Stage 1 chooses its epoch by comparing each validation clip's captions, and fewer "
            f"than two clips of {corpus.name} have several. Add captions, or use {without}."
        )
    short = sum(count < m for count in counts)
    note = f"At m={m}, {short} of {len(counts)} training clips have too few captions for stage 1."
    return [note] if short else []


def find_weights(encoder: str, named: str) -> Weights | None:
    """The checkpoint that `encoder.weights` names, or None for training from scratch."""
    if named == SCRATCH:
        return None
    from_scratch = f"To train the encoder from scratch on purpose: --set encoder.weights={SCRATCH}"
    if named == PUBLISHED:
        path = cache_folder() / _CHECKPOINTS[encoder]
        problem = (
            f"The PANNs weights for {encoder} are missing. Download {path.name} from {_ZENODO} "
            f"and save it as {path}, or name your copy with --set encoder.weights=FILE."
        )
    else:
        path = Path(named).expanduser().resolve()
        problem = (
            f"encoder.weights={named}: there is no file {path}. Name a checkpoint, or use "
            f"encoder.weights={PUBLISHED} for the published one."
        )
    if not path.is_file():
        raise InputError(f"{problem} {from_scratch}")
    return Weights(path, cached_digests([path])[0])


def check_weights_load(experiment: Experiment, weights: Weights) -> None:
    """Load a checkpoint once in the driver, so that a wrong one does not fail every trial."""
    from aac.models.panns import Cnn10
    from aac.models.pretrained import load_panns

    load_panns(Cnn10(experiment.encoder, experiment.frontend.spectrogram.bands), weights.path)
