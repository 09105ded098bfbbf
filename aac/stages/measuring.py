"""Run a job's real model on `meta` tensors, to see what memory and disk it would take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from aac.config.experiment import plugins_of
from aac.config.registry import TRAINED_KINDS
from aac.config.settings import SELF_CRITICAL
from aac.data.batches import Sample, samples
from aac.data.features import Encoded, Features
from aac.data.vocabulary import Vocabulary
from aac.models.beam import Beam
from aac.models.captioner import Captioner
from aac.models.encoders.build import make_encoder
from aac.models.frames import Frames
from aac.stages.assembly import new_vocabulary, untrained_model
from aac.stages.features import AudioJob, feature_shape
from aac.training.activation_checkpointing import checkpoint_activations
from aac.training.captioning import validation_tokens
from aac.training.hardware import Hardware
from aac.training.loading import batches_in_order
from aac.training.losses.base import Draws, TrainingSet
from aac.training.meta_device import META, Allocations, CudaKernels
from aac.training.objective import Loaded, Objective

if TYPE_CHECKING:
    from aac.stages.encode import EncodeJob
    from aac.stages.train import TrainJob

_ADAM_MOMENTS = 2
#: How many clips, from short to long, stand for a split.
_SAMPLED_CLIPS = 8
#: A vocabulary, and the tokens of the longest caption.
_TEXTS: dict[object, tuple[Vocabulary, int]] = {}


@dataclass(frozen=True)
class _MetaHardware(Hardware):
    kernels: CudaKernels = field(kw_only=True)

    def autocast(self) -> Any:
        return self.kernels.autocast(self.precision == "bf16")


def stored_bytes(job: TrainJob) -> tuple[int, int]:
    """Bytes of the final weights, and of a checkpoint (last and best weights, Adam's moments)."""
    model = _model(job)
    stored, fixed = _bytes(model.state_dict().values()), _bytes(model.fixed().values())
    return stored, 2 * (stored - fixed) + _moments_bytes(model)


def encoded_bytes(job: EncodeJob) -> int:
    seconds = sorted(clip.seconds for clip in job.split.clips)
    count = min(_SAMPLED_CLIPS, len(seconds))
    sampled = [seconds[len(seconds) * (2 * n + 1) // (2 * count)] for n in range(count)]
    lengths, bands = zip(*(feature_shape(job.frontend, each) for each in sampled), strict=True)
    with META:
        encoder = make_encoder(job.experiment, job.seed, job.sources.configs)
    last = len(encoder.widths)
    with torch.no_grad(), _kernels(job).active():
        stages = encoder.to(META).eval()(_frames(lengths, bands[0]), [*{min(job.tap, last), last}])
    numbers = sum(int(lengths.sum()) * values.shape[2] for values, lengths in stages)
    return round(numbers * torch.float32.itemsize * sum(seconds) / sum(sampled))


def training_peak(job: TrainJob, half: bool, checkpointing: bool) -> int:
    """The most bytes of tensors in a step whose clips and captions are all the longest."""
    experiment, (vocabulary, tokens) = job.experiment, _text(job)
    hardware = _MetaHardware(META, "bf16" if half else "fp32", kernels=_kernels(job))
    model = _model(job)
    if experiment.train.objective == SELF_CRITICAL:  # it reads its samples as it would references
        tokens = validation_tokens(experiment) + 1
    batch, (length, bands) = _largest_batch(job), _longest_input(job.train)
    captions = [[[vocabulary.special.start] * tokens] * max(len(s.captions) for s in batch)]
    stored = experiment.encoder.stored and not experiment.train.blind
    source = object.__new__(Encoded) if stored else Features()  # only its type is read
    proxies = torch.zeros(len(batch), experiment.stage1.width)
    data = TrainingSet(source, captions * (len(batch) + 1), len(vocabulary), proxies)
    objective = Objective(model, experiment, data, job.seed, hardware)
    hardware.place(objective, trains=True)
    if checkpointing:
        checkpoint_activations(model)
    objective.train()
    with _counting(objective, hardware.kernels) as memory:
        frames = [_frames([length] * len(batch), bands)]
        if stored:
            with torch.no_grad():
                stages = model.encoder(frames.pop(), model.fusion.blocks)
            frames = [Frames(values.clone(), lengths) for values, lengths in stages]
            del stages
            memory.take_peak()
        # Under accumulation, later batches find the gradients already there.
        for _ in range(min(2, experiment.train.accumulation_steps)):
            loss = objective(Loaded(batch, frames), Draws.of(job.seed, 0), 1)["loss"]
            edge = torch.autograd.graph.get_gradient_edge(loss)
            torch.autograd.backward(edge, torch.ones_like(loss))
    return memory.peak + _moments_bytes(objective)


def captioning_peak(job: TrainJob) -> int:
    """The peak bytes of tensors in validation and decoding, which run in fp32."""
    experiment, model = job.experiment, _model(job).eval()
    width, steps = experiment.decode.beam, experiment.decode.max_tokens
    if job.val:
        width = max(width, experiment.train.validation_beam)
        steps = max(steps, validation_tokens(experiment))
    # A training does not know its test split, so the others stand for it.
    sources = [source for source in (*job.train, job.val) if source]
    length, bands = _longest_input(sources)
    clips = min(max(len(each.split.clips) for each in sources), model.readers[0].at_once)
    split = Features(held=[torch.zeros(1, 1).expand(length, bands).numpy()] * clips)
    with torch.no_grad(), _counting(model, _kernels(job)) as memory:
        heard = model.encode(_frames([length] * len(batches_in_order(split, META)[0]), bands))
        audio = [each.select(torch.zeros(clips, dtype=torch.long)) for each in heard]
        encoding, peaks = memory.take_peak(), []
        beam = Beam(model, audio, _text(job)[0].special, width, max(steps, 3))
        for step in (1, 2, 3):
            beam.step(step)
            peaks.append(memory.take_peak())
    # From the second step on, each adds the same.
    decoding = max(peaks) + max(0, peaks[2] - peaks[1]) * max(0, steps - 3)
    return max(encoding, decoding) + (_moments_bytes(model) if job.val else 0)


def longest_audio(job: TrainJob, test_seconds: float) -> int:
    """The most frames that a decoder reads of a training, validation or test clip."""
    length, bands = _longest_input([each for each in (*job.train, job.val) if each], test_seconds)
    with torch.no_grad(), _kernels(job).active():
        heard = _model(job).eval().encode(_frames([length], bands))
    return max(int(each.lengths[0]) for each in heard)


def _model(job: TrainJob) -> Captioner:
    vocabulary = _text(job)[0]
    with META:
        model = untrained_model(job, vocabulary)
    return model.to(META)


def _kernels(job: TrainJob | EncodeJob) -> CudaKernels:
    return CudaKernels(built_in=not plugins_of(job.experiment, *TRAINED_KINDS))


def _text(job: TrainJob) -> tuple[Vocabulary, int]:
    splits = tuple(each.kept.caption_digest for each in job.splits)
    key = (splits, job.sources.decoder, job.experiment.train.characters)
    if key not in _TEXTS:
        vocabulary = new_vocabulary(job)
        _TEXTS[key] = vocabulary, max(map(len, map(vocabulary.encode, chain(*job.captions))))
    return _TEXTS[key]


def _largest_batch(job: TrainJob) -> list[Sample]:
    settings = job.experiment.train
    epoch = samples(
        list(map(len, job.captions)), settings.all_captions and not settings.one_caption
    )
    counts = sorted(len(sample.captions) for sample in epoch)
    if settings.objective == SELF_CRITICAL:
        counts = [job.experiment.self_critical.samples] * len(counts)
    largest = counts[-settings.batch_size :]
    if counts[0] < counts[-1] and largest[1:]:  # unequal counts give each caption its own audio
        largest[0] = min(largest[0], counts[-1] - 1)
    return [Sample(clip, tuple(range(count))) for clip, count in enumerate(largest)]


def _longest_input(jobs: Sequence[AudioJob], at_least: float = 0) -> tuple[int, int]:
    seconds = max(clip.seconds for job in jobs for clip in job.split.clips)
    return feature_shape(jobs[0].frontend, max(seconds, at_least))


def _frames(lengths: Sequence[int], bands: int) -> Frames:
    return Frames(
        torch.empty(len(lengths), max(lengths), bands, device=META), torch.tensor(lengths)
    )


@contextmanager
def _counting(module: nn.Module, kernels: CudaKernels) -> Iterator[Allocations]:
    with kernels.active(), Allocations([*module.parameters(), *module.buffers()]) as memory:
        yield memory


def _moments_bytes(module: nn.Module) -> int:
    return _ADAM_MOMENTS * _bytes(w for w in module.parameters() if w.requires_grad)


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)
