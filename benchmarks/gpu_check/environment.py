"""What a bug report should say of the machine, found without importing torch."""

import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import aac
from aac.common.machine import provenance, usable_cpus

_PACKAGES = ("torch", "transformers", "numpy", "safetensors", "tokenizers", "triton")
_NOT_NEEDED = ("torchaudio", "soundfile", "soxr", "gensim", "peft", "ray", "mlflow", "pytest")
#: No other variable's value is ever written.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "LD_LIBRARY_PATH",
)
_CARD_FIELDS = "name,driver_version,memory.total,memory.used,compute_mode"


def describe() -> dict[str, str]:
    variables = [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]
    programs = [f"{n} {'found' if shutil.which(n) else 'absent'}" for n in ("gcc", "g++", "java")]
    return {
        "aac-sweep": f"{aac.__version__}, commit {provenance()['commit'] or 'not known'}",
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "packages": ", ".join(map(_version, _PACKAGES)),
        "not needed here": ", ".join([*map(_version, _NOT_NEEDED), *programs]),
        "CPU": f"{usable_cpus()} cores of {_processor()}",
        "cards and driver": _cards(),
        "variables": " ".join(variables) or "none that affect CUDA",
    }


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} absent"


def _processor() -> str:
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])
    return platform.machine()


def _cards() -> str:
    command = ["nvidia-smi", f"--query-gpu={_CARD_FIELDS}", "--format=csv"]
    try:
        # Not `subprocess.run`, which waits for ever for a process that is stuck in the driver.
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
    except OSError as error:
        return f"nvidia-smi does not start: {error.strerror}"
    try:
        return str(process.communicate(timeout=15)[0]).strip()
    except subprocess.TimeoutExpired:
        process.kill()
        return "nvidia-smi did not answer in 15 s"
