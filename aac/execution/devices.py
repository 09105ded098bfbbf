"""Try this machine's GPUs and compiler, and say what fixes them. It needs neither Ray nor torch."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

from aac.common.errors import InputError
from aac.common.nvidia import (
    PRETEND,
    Card,
    DriverError,
    Machine,
    count_gpus,
    gpus_are_pretend,
    read_machine,
)
from aac.common.torch_builds import CUDA_BUILDS, driver_remedy, mismatch, remedy
from aac.config.runtime import Runtime

#: Most of it is for importing torch from a cold network file system.
PROBE_SECONDS = 600

# The alarm is set before torch is imported, and holds even if the probe's parent is killed.
_PROBE = (
    "import runpy, signal, sys; signal.alarm(int(sys.argv.pop(1))); "
    "runpy.run_module('aac.training.device_probe', run_name='__main__')"
)
_IN_USE = re.compile("out of memory|busy or unavailable|ALLOC_FAILED|ALLOCATION_FAILED")
#: The compute capability from which Triton compiles.
_VOLTA = 70


class Verdict(NamedTuple):
    #: Its name in CUDA_VISIBLE_DEVICES.
    gpu: str
    #: A `busy` one has a driver and kernels that fit, but is too full or locked to be tried.
    state: Literal["ok", "busy", "broken"]
    text: str


#: A machine's errors and warnings. Each is printed after the machine's name.
Findings = tuple[list[str], list[str]]


def look_at_devices(runtime: Runtime, precisions: Sequence[str], gpus: Sequence[str]) -> Findings:
    faults, warnings = [], []
    pretends = bool(runtime.gpus) and gpus_are_pretend()
    on_gpu = bool(runtime.gpus) and not pretends
    if runtime.compile and (missing := missing_for_compile(on_gpu)):
        faults.append(f"cannot compile: {missing}")
    if pretends:
        warnings.append(f"has {PRETEND}=1, so its GPUs are simulated and it trains on CPUs.")
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for verdict in try_gpus(gpus, precisions, runtime.compile) if on_gpu else ():
        alike[verdict.state, verdict.text].append(verdict.gpu)
    for (state, text), names in alike.items():
        if state == "broken":
            faults.append(f"cannot use GPU {', '.join(names)}: {text}")
        elif state == "busy":
            warnings.append(f"has GPU {', '.join(names)} {text}.")
    return faults, warnings


def refuse_faulty(
    machines: Mapping[str, Findings], other_faults: Sequence[str], say: Callable[[str], None]
) -> None:
    """Say the warnings, and raise `InputError` if there is a fault."""
    faults = list(other_faults)
    for name, (own_faults, warnings) in machines.items():
        faults += [f"{name} {fault}" for fault in own_faults]
        for warning in warnings:
            say(f"warning: {name} {warning}")
    if any(" cannot use GPU " in fault for fault in faults):
        faults.append("To train on CPUs instead, pass --gpus-per-trial 0.")
    if faults:
        raise InputError("\n".join(faults))


def try_gpus(
    gpus: Sequence[str], precisions: Sequence[str] = ("auto",), compiles: bool = False
) -> list[Verdict]:
    """Test each GPU in a separate process that sees only that GPU, as a trial would."""
    # Proxies and decoding are always in fp32.
    precisions = list(dict.fromkeys(["fp32", *precisions]))
    with ThreadPoolExecutor(len(gpus) or 1) as pool:
        reports = list(pool.map(lambda gpu: _probe(gpu, precisions), gpus))
    machine = read_machine()
    if all("name" in report for report in reports) or not machine.cards:
        # Only these cards matter. A container may also have no nvidia-smi.
        named = (report for report in reports if "name" in report)
        machine = machine._replace(cards=tuple(Card(r["name"], r["capability"]) for r in named))
    return [_judge(*each, machine, compiles) for each in zip(gpus, reports, strict=True)]


def _probe(gpu: str, precisions: Sequence[str]) -> dict[str, Any]:
    command = [sys.executable, "-P", "-c", _PROBE, str(PROBE_SECONDS), *precisions]
    variables = {"CUDA_VISIBLE_DEVICES": gpu, "PYTHONPATH": os.pathsep.join(sys.path)}
    probe = subprocess.Popen(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    try:
        printed, errors = probe.communicate(timeout=PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        probe.kill()  # and no waiting: a process that is stuck in the driver may never end
        return {"hung": True}
    if probe.returncode == -signal.SIGALRM:
        return {"hung": True}
    if reports := [line for line in printed.splitlines() if line.startswith('{"cuda"')]:
        return json.loads(reports[-1])
    last = "".join(f": {line}" for line in errors.strip().splitlines()[-1:])
    return {"error": f"Python ended with status {probe.returncode}{last}"}


def _judge(gpu: str, report: dict[str, Any], machine: Machine, compiles: bool) -> Verdict:
    if report.get("hung"):
        return Verdict(
            gpu,
            "broken",
            f"a small training step did not end in {PROBE_SECONDS} s. Check that `nvidia-smi` and "
            f"the disk that holds {sys.prefix} both respond. The machine may need a reboot.",
        )
    card = Card(report["name"], report["capability"]) if "name" in report else None
    error = report.get("error", "")
    if error:
        # Once CUDA has started, the driver is good enough, perhaps through a compatibility package.
        own = Machine(None, (card,)) if card else machine
        cause = mismatch(report["cuda"], report["archs"], own) if "cuda" in report else None
        if cause:
            return Verdict(gpu, "broken", f"{cause}. {remedy(machine)}")
        if not _IN_USE.search(error):
            return Verdict(gpu, "broken", _explain(report, machine))
    if compiles and card and report["capability"] < _VOLTA:
        text = f"--compile needs compute capability 7.0 or later, and this is {card}. Leave it out."
        return Verdict(gpu, "broken", text)
    if error:
        return Verdict(gpu, "busy", f"in use ({error}), so no training step was tried on it")
    memory = f"{report['bytes'] / 2**30:.0f} GiB"
    return Verdict(gpu, "ok", f"{card}, {memory}, trains in {report['precision']}")


def _explain(report: dict[str, Any], machine: Machine) -> str:
    """The cause and the remedy of a failure that the table of builds does not foresee."""
    error = report["error"].partition(" Please ")[0].rstrip(".")
    try:
        installed = count_gpus()
    except DriverError as fault:
        return (
            f"{fault}. Reboot if the driver was just updated. Otherwise: {driver_remedy(machine)}"
        )
    # Where there is no nvidia-smi, torch's error has the newest CUDA that the driver runs.
    if old := re.search(r"too old \(found version (\d+)\d{3}\)", error):
        drivers = (build.driver for build in CUDA_BUILDS if build.name[2:-1] == old[1])
        return f"{error}. {remedy(machine._replace(driver=next(drivers, 1)))}"
    if "name" in report:
        step = f"a small training step in {report.get('precision', 'fp32')} failed ({error})"
        return f"{step}. If `nvidia-smi` shows a healthy card, reinstall torch. {remedy(machine)}"
    if "cuda" not in report:
        return f"torch crashed or does not import ({error}). {remedy(machine)}"
    if installed:
        return (
            f"torch does not find it ({error}), and nvidia-smi lists {installed}. Check "
            "CUDA_VISIBLE_DEVICES and Ray's --num-gpus, and in a container that libcuda.so.1 is on "
            "LD_LIBRARY_PATH."
        )
    return (
        f"neither torch ({error}) nor nvidia-smi finds a GPU. If there is none, start Ray without "
        f"--num-gpus. A container must be given the GPU. Otherwise: {driver_remedy(machine)}"
    )


def missing_for_compile(on_gpu: bool) -> str | None:
    """What `torch.compile` would not find here, and the command that installs it."""
    # Look where Inductor and Triton look. Debian's own scheme has no headers.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    c_compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    cpp_compiler = os.environ.get("CXX", "g++")
    found = {
        f"a C++ compiler ({cpp_compiler})": shutil.which(cpp_compiler),
        f"a C compiler ({c_compilers[0]})": not on_gpu or any(map(shutil.which, c_compilers)),
        "Python.h": Path(sysconfig.get_path("include", scheme), "Python.h").exists(),
    }
    if missing := [name for name, is_there in found.items() if not is_there]:
        headers = "python{}.{}-dev".format(*sys.version_info)
        return (
            f"--compile needs {' and '.join(missing)}. On Debian or Ubuntu, run "
            f"`sudo apt-get install g++ {headers}`. Nothing else needs a compiler."
        )
    return None
