"""The device, precision and memory layout that a step computes with."""

import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from aac.common.nvidia import gpus_are_pretend
from aac.config.runtime import Runtime

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_WIDE = 64


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    compile: bool = False

    def __post_init__(self) -> None:
        _use_prebuilt_kernels()

    @property
    def accelerated(self) -> bool:
        """Whether the device works while the host prepares, and tunes itself to each shape."""
        return self.device.type != "cpu"

    def stepping(self) -> AbstractContextManager[None]:
        return cuda_modes(tf32=self.precision != "fp32", tuned=True)

    def autocast(self) -> torch.autocast:
        half = _HALF_TYPES.get(self.precision)
        return torch.autocast(self.device.type, half, enabled=half is not None)

    def place(self, model: nn.Module, trains: bool = False) -> None:
        """Move the model to the device, in channels-last layout unless that is slow on AVX2."""
        learning = (
            m for m in model.modules() if isinstance(m, nn.Conv2d) and m.weight.requires_grad
        )
        wide = trains and min((each.out_channels for each in learning), default=0) >= _WIDE
        avx2 = self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
        layout = torch.contiguous_format if wide and avx2 else torch.channels_last
        model.to(self.device, memory_format=layout)  # type: ignore[call-overload]

    def facts(self) -> dict[str, Any]:
        """What a step records of it."""
        cuda = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if cuda else "cpu",
            "precision": self.precision,
            "threads": torch.get_num_threads(),
        }


def claim_hardware(runtime: Runtime, precision: str = "fp32") -> Hardware:
    """Keep torch to the trial's CPUs and share of a GPU, and pick its device and precision."""
    torch.set_num_threads(runtime.cpus)
    device = torch.device("cuda" if runtime.gpus > 0 and not gpus_are_pretend() else "cpu")
    if device.type == "cuda":
        _require_cuda()
        # A trial that outgrows its share runs out of memory itself, and not its neighbour.
        torch.cuda.set_per_process_memory_fraction(float(runtime.gpus))
    native = native_precision(device)
    if precision == "tf32" and (device.type, native) != ("cuda", "bf16"):
        precision = "fp32"  # the cards that have TF32 are those that have bf16
    return Hardware(device, native if precision == "auto" else precision, runtime.compile)


def _require_cuda() -> None:
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # the second is from a torch without CUDA
        cause = str(error).strip().partition("\n")[0].partition(" Please ")[0].rstrip(".")
        raise RuntimeError(
            f"{socket.gethostname()} was asked to use a GPU, but torch cannot initialise CUDA "
            f"({cause}). Run `aac doctor` there for the fix, or pass --gpus-per-trial 0 to train "
            "on CPUs."
        ) from error


def _use_prebuilt_kernels() -> None:
    """Keep every model off the kernels that torch would compile at their first use on a GPU.

    Even in eager mode torch sends a batched outer product to Triton, which needs a C compiler and
    Python.h. That product is in the backward pass of any attention with one query, and in rotary
    position embeddings. `torch.compile` is not affected, and torch 2.11 has no such kernels.
    """
    if overrides := getattr(torch.backends, "python_native", None):
        for language in (getattr(overrides, name) for name in overrides.available_dsls):
            if language.enabled:
                language.disable()


@contextmanager
def cuda_modes(tf32: bool, tuned: bool = False) -> Iterator[None]:
    """Whether fp32 products may be TF32, and whether cuDNN times its methods for each new shape."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    before = matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
    matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = tf32, tf32, tuned
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = before


def native_precision(device: torch.device) -> str:
    """Use half precision only where it is native: emulated bf16 is much slower than fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
