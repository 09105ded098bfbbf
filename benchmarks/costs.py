"""The wall time, CPU time and memory of work that is partly done by Java."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

_T = TypeVar("_T")


class Cost(NamedTuple):
    seconds: float
    #: Of this process and all that it started.
    cpu_seconds: float


def cost_of(work: Callable[[], _T]) -> tuple[Cost, _T]:
    started, used = time.perf_counter(), _cpu_seconds()
    result = work()
    return Cost(time.perf_counter() - started, _cpu_seconds() - used), result


def peak_megabytes(word: str) -> float:
    """The most memory that a running child with this word in its command has held, or 0."""
    for child in psutil.Process().children(recursive=True):
        if word in child.cmdline():
            status = Path(f"/proc/{child.pid}/status").read_text()
            return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    return 0.0


def _cpu_seconds() -> float:
    running = psutil.Process().children(recursive=True)
    return sum(os.times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in running)
