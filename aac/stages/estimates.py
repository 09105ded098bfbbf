"""The GPU memory and disk that a job's model takes: measured once per shape, and then remembered.

torch is loaded only when something has to be measured.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from aac.common.digest_cache import remembered_result
from aac.common.errors import cause_of
from aac.store.code_identity import source_digest
from aac.store.plugin_copy import with_plugin_copies

if TYPE_CHECKING:
    from aac.stages.encode import EncodeJob
    from aac.stages.train import TrainJob

GIB = 2**30
#: Allowances, not measurements: for the allocator's gaps and cuDNN's workspaces, and for CUDA's
#: context and kernels.
FRAGMENTATION, CONTEXT = 1.15, 0.75 * GIB

#: Settings that change no shape, or only those of tensors under a few megabytes.
_SHAPELESS = tuple(
    """augment. proxy. stage1. encoder.weights fusion.alignment train.epochs train.lr train.init
    train.warmup_epochs train.schedule train.step_epochs train.label_smoothing train.gradient_norm
    train.precision train.optimizer train.weight_decay train.select_by
    encoder.lr decoder.lr decoder.lora_alpha self_critical.epochs self_critical.lr""".split()
)
_DROPOUTS = ("encoder.dropout", "fusion.dropout", "decoder.dropout", "decoder.lora_dropout")


class NotKnown(Exception):
    """There is no estimate. The message says why."""


class Stored(NamedTuple):
    """The bytes of a run's files."""

    weights: int
    checkpoint: int


_STORED: dict[tuple[Hashable, bool], Stored | None] = {}


def shape_of(job: TrainJob) -> Hashable:
    """Equal for jobs whose tensors have the same sizes. It names data and plug-ins by content."""
    inputs = job.step.inputs
    settings = tuple(
        (path, value > 0 if path in _DROPOUTS else value)
        for path, value in inputs["settings"].items()
        if not path.startswith(_SHAPELESS)
    )
    return settings, *inputs["features"], *inputs["captions"]


def stored_bytes(job: TrainJob, measure: bool = True) -> Stored | None:
    """Without `measure`, only what has been measured before is known."""
    shape = shape_of(job)
    if (shape, measure) not in _STORED or not (measure or _STORED[shape, measure]):
        try:
            found = _remembered(["stored", shape], lambda m: m.stored_bytes(_copied(job)), measure)
        except NotKnown:
            found = None
        _STORED[shape, measure] = found and Stored(*found)
    return _STORED[shape, measure]


def encoded_bytes(job: EncodeJob, measure: bool = True) -> int:
    return int(
        _remembered(["encoded", job.step.key], lambda m: m.encoded_bytes(_copied(job)), measure)
    )


def training_bytes(job: TrainJob, half: bool, checkpointing: bool, measure: bool = True) -> int:
    """The peak of a training step's tensors, with the weights and the optimiser's state."""
    key = ["training", shape_of(job), half, checkpointing]
    return int(
        _remembered(key, lambda m: m.training_peak(_copied(job), half, checkpointing), measure)
    )


def captioning_bytes(job: TrainJob) -> int:
    """The peak bytes in validation and decoding, which checkpointing does not change."""
    decode = job.experiment.decode
    key = ["captioning", shape_of(job), decode.beam, decode.max_tokens]
    return int(_remembered(key, lambda m: m.captioning_peak(_copied(job))))


def longest_audio(job: TrainJob, test_seconds: float) -> int:
    key = ["audio", shape_of(job), test_seconds]
    return int(_remembered(key, lambda m: m.longest_audio(_copied(job), test_seconds)))


def card_bytes(job: TrainJob, half: bool, checkpointing: bool) -> int:
    """What a trial needs of a GPU, allowances included."""
    tensors = max(training_bytes(job, half, checkpointing), captioning_bytes(job))
    return round(tensors * FRAGMENTATION + CONTEXT)


def _copied(job: TrainJob | EncodeJob) -> TrainJob | EncodeJob:
    return replace(job, experiment=with_plugin_copies(job.experiment))


def _remembered(key: list[object], use: Callable[[ModuleType], Any], measure: bool = True) -> Any:
    def compute() -> Any:
        if not measure:
            raise NotKnown("it has not been measured")
        try:
            from aac.models.seeds import preserved_generators
            from aac.stages import measuring

            with redirect_stdout(sys.stderr), preserved_generators():  # a plug-in may print
                return use(measuring)
        except (Exception, SystemExit) as error:  # a plug-in may need values, or fail in any way
            raise NotKnown(cause_of(error).splitlines()[0][:200]) from None

    return remembered_result("estimates", [key, source_digest(), _versions()], compute)


@cache
def _versions() -> list[str]:
    return [metadata.version(name) for name in ("torch", "transformers")]
