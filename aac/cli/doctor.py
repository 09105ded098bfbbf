"""`aac doctor`: what this machine can run, and the command that fixes each problem."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

from aac.common.arguments import add_root_flag
from aac.common.download import md5_fault
from aac.common.files import nearest_existing
from aac.common.machine import cache_folder, usable_cpus
from aac.common.nvidia import PRETEND, gpus_are_pretend, read_machine, visible_gpus
from aac.common.torch_builds import DEFAULT, best_build, install_command
from aac.config.flags import choose_root
from aac.config.registry import FETCHABLE
from aac.execution.devices import missing_for_compile, try_gpus
from aac.metrics.corenlp import find_corenlp
from aac.metrics.fense import checked_detector, checked_similarity
from aac.metrics.fense_models import cached_folder, find_fense
from aac.metrics.jar_metric import JarMetric
from aac.metrics.java import find_java
from aac.metrics.meteor import Meteor
from aac.metrics.score import Failed, Unavailable
from aac.metrics.spice import Spice
from aac.planning.resources import this_machine
from aac.tracking.backend import Backend
from aac.tracking.health import store_fault

_LOW_GIB = 10
_PROBE_SECONDS = 300
_ABSENT = "is not installed"


class Finding(NamedTuple):
    topic: str
    #: `lacking` is a missing dependency that limits a sweep; `broken` is installed but fails.
    state: Literal["ok", "lacking", "broken"]
    text: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_root_flag(parser)


def run(flags: argparse.Namespace) -> int:
    broken = False
    for topic, state, text in _findings(choose_root(flags.root)):
        print(f"{state:9}{topic:14}{text}")
        broken |= state == "broken"
    return int(broken)


def _findings(root: Path) -> Iterator[Finding]:
    yield Finding("Python", "ok", f"{platform.python_version()} at {sys.executable}")
    yield from _torch()
    yield _attempt("Java", lambda: "version {1} at {0}".format(*find_java()))
    yield _attempt("METEOR", lambda: _try_metric(Meteor()))
    yield _attempt("SPICE", _try_spice)
    yield _attempt("FENSE", _try_fense)
    yield from map(_weights, FETCHABLE)
    yield _mlflow(Backend(root))
    yield _disk("root", root, "name another with --root")
    yield _disk("cache", cache_folder(), "name another with AAC_CACHE")


def _torch() -> Iterator[Finding]:
    if _version("torch") == _ABSENT:
        remedy = "install aac-sweep again without --no-deps"
        yield Finding("torch", "lacking", f"not installed; to train or caption, {remedy}")
        return
    versions = ", ".join(f"{name} {_version(name)}" for name in ("torch", "torchaudio"))
    found = _probe()
    if name := found.get("broken"):
        cause = found["cause"].partition("\n")[0]
        also = ", which breaks transformers too" if name == "torchaudio" else ""
        build = best_build(read_machine())
        remedy = install_command(build.name if build else DEFAULT)
        if name == "soundfile":
            remedy = "pip install --force-reinstall soundfile"
        text = f"{versions}; {name} does not import ({cause}){also}; run `{remedy}`"
        yield Finding("torch", "broken", text)
        return
    yield Finding("torch", "ok", versions)
    count = this_machine().gpus
    yield from _gpus(count, found["gpus"])
    missing = missing_for_compile(on_gpu=count > 0)
    yield Finding("compiler", "lacking" if missing else "ok", missing or "found, for --compile")
    cores = usable_cpus()
    yield Finding("CPU", "ok", f"{cores} cores; train.precision=auto is {found['cpu']} on them")


def _gpus(count: int, seen_by_torch: int) -> Iterator[Finding]:
    """`count` is how many a sweep on this machine would use."""
    if gpus_are_pretend():
        yield Finding("GPU", "lacking", f"{PRETEND}=1 makes trials train on the CPU; unset it")
    elif count:
        driver = read_machine().driver
        for gpu, state, text in try_gpus(visible_gpus() or list(map(str, range(count)))):
            if state == "ok":
                yield Finding("GPU", "ok", f"{gpu}: {text}, with driver {driver}")
            else:
                yield Finding("GPU", "lacking" if state == "busy" else "broken", f"{gpu}: {text}")
    elif seen_by_torch:
        text = f"torch sees {seen_by_torch}, but sweeps count them with nvidia-smi; put it on PATH"
        yield Finding("GPU", "broken", text)
    else:
        hidden = visible_gpus() == []
        why = "CUDA_VISIBLE_DEVICES names none" if hidden else "nvidia-smi is missing or lists none"
        yield Finding("GPU", "lacking", f"none, so trials run on the CPU: {why}")


def _probe() -> dict[str, Any]:
    command = [sys.executable, "-m", "aac.cli.probe"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS)
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except subprocess.TimeoutExpired:
        return {"broken": "torch", "cause": f"no answer for {_PROBE_SECONDS} s"}
    except (IndexError, ValueError):
        return {"broken": "torch", "cause": f"Python ended with status {done.returncode}"}


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return _ABSENT


def _attempt(topic: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(topic, "ok", look())
    except Unavailable as reason:
        return Finding(topic, "broken" if isinstance(reason, Failed) else "lacking", str(reason))


def _try_metric(metric: JarMetric) -> str:
    with closing(metric):
        found = metric(["a dog barks"], [["a dog barks"]]).corpus
    if found != 1:
        raise Failed(f"a caption scores {found:.3f} against itself, not 1; reinstall pycocoevalcap")
    return "scores a test caption"


def _try_spice() -> str:
    with tempfile.TemporaryDirectory() as parses:  # a stored parse would leave Java untried
        return f"{_try_metric(Spice(Path(parses)))}, with CoreNLP in {find_corenlp()}"


def _try_fense() -> str:
    models = find_fense()
    checked_detector(models)
    checked_similarity(models)
    return f"both models give published scores, from {cached_folder()}"


def _weights(encoder: str) -> Finding:
    path = FETCHABLE[encoder].path
    if not path.is_file():
        return Finding(encoder, "lacking", f"no published weights; run `aac fetch {encoder}`")
    if md5_fault(FETCHABLE[encoder].md5)(path):
        remedy = f"move it away and run `aac fetch {encoder}`"
        return Finding(encoder, "broken", f"{path} is not the published file; {remedy}")
    return Finding(encoder, "ok", str(path))


def _mlflow(backend: Backend) -> Finding:
    if fault := store_fault(backend):
        return Finding("MLflow", "broken", fault)
    return Finding("MLflow", "ok", backend.masked(backend.uri))


def _disk(topic: str, folder: Path, remedy: str) -> Finding:
    existing = nearest_existing(folder)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return Finding(f"{topic} disk", "broken", f"{folder} cannot be written; {remedy}")
    free = shutil.disk_usage(existing).free / 2**30
    text = f"{free:.1f} GiB free at {folder}"
    if free < _LOW_GIB:
        return Finding(f"{topic} disk", "lacking", f"only {text}; free some, or {remedy}")
    return Finding(f"{topic} disk", "ok", text)
