"""Which build of torch runs on which NVIDIA driver and card, and how to install it.

`make install` uses this before any dependency is there, so it needs the standard library only.
"""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aac.common.nvidia import Card, Machine

#: The pair that the tests run on, as in constraints.txt.
PAIR = {"torch": "2.14.1", "torchaudio": "2.11.1"}
INDEX = "https://download.pytorch.org/whl"


class Build(NamedTuple):
    name: str
    #: The oldest driver that it runs on.
    driver: int
    #: Its kernels on x86-64, as `torch.cuda.get_arch_list` names them.
    archs: tuple[str, ...]

    def runs_on(self, machine: Machine) -> bool:
        new_enough = not machine.driver or machine.driver >= self.driver
        return new_enough and all(has_kernels(self.archs, card) for card in machine.cards)


#: In order of preference.
CUDA_BUILDS = (
    Build("cu130", 580, ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120")),
    Build("cu126", 525, ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90")),
)
#: The one that pip installs from PyPI.
DEFAULT = "cu130"
BUILD_NAMES = (*(build.name for build in CUDA_BUILDS), "cpu")

#: Jetson's GPUs run no binary that was compiled for another.
_EMBEDDED = (53, 62, 72, 87, 101)
_BLACKWELL = 100


def has_kernels(archs: Iterable[str], card: Card) -> bool:
    """Whether a build with these kernels runs on a card. True for an unknown card.

    A binary (sm_XY) runs on major version X from minor version Y. PTX (compute_XY) is compiled by
    the driver for any later card. The suffix `a` ties either to XY, and `f` to major version X.
    """
    if (own := card.capability) is None:
        return True
    for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", " ".join(archs)):
        code = int(number)
        if suffix == "a" or (kind == "sm" and (own in _EMBEDDED or code in _EMBEDDED)):
            fits = own == code
        else:
            fits = own >= code and (own // 10 == code // 10 or (kind, suffix) == ("compute", ""))
        if fits:
            return True
    return False


def best_build(machine: Machine) -> Build | None:
    return next((build for build in CUDA_BUILDS if build.runs_on(machine)), None)


def pip_arguments(build: str, index: str = INDEX) -> list[str]:
    """CUDA's libraries are installed again too, since those of two builds share file names."""
    suffix = "" if build == DEFAULT else f"+{build}"
    words = ["install", "--force-reinstall", *(f"{n}=={v}{suffix}" for n, v in PAIR.items())]
    return [*words, "--index-url", f"{index.rstrip('/')}/{build}"] if suffix else words


def install_command(build: str) -> str:
    """For this Python. Where its own packages are read-only, pip installs for the user."""
    return shlex.join([sys.executable, "-m", "pip", *pip_arguments(build)])


def mismatch(cuda: str | None, archs: Sequence[str], machine: Machine) -> str | None:
    """Why a torch with this version of CUDA and these kernels cannot run on a machine."""
    if cuda is None:
        return "this torch was built without CUDA"
    # A driver runs every minor version of the CUDA major versions that it knows.
    same_major = (b.driver for b in CUDA_BUILDS if b.name[2:-1] == cuda.partition(".")[0])
    causes = []
    if machine.driver and machine.driver < (needed := next(same_major, 0)):
        causes.append(
            f"this torch is built for CUDA {cuda}, which needs driver {needed} or later, and the "
            f"driver is {machine.driver}"
        )
    if unserved := [str(card) for card in machine.cards if not has_kernels(archs, card)]:
        cards = " or ".join(dict.fromkeys(unserved))
        causes.append(f"this torch has no kernels for {cards}, only {' '.join(archs)}")
    return "; ".join(causes) or None


def remedy(machine: Machine) -> str:
    """A sentence with the commands that give a machine a driver and a torch that fit its cards."""
    if build := best_build(machine):
        return (
            f"Run `{install_command(build.name)}` (in a clone, `make install TORCH={build.name}`)."
        )
    if build := best_build(machine._replace(driver=None)):
        return f"{driver_remedy(machine)} Then run `{install_command(build.name)}`."
    cards = " and ".join(dict.fromkeys(map(str, machine.cards)))
    return (
        f"No build of torch {PAIR['torch']} supports {cards}. Set CUDA_VISIBLE_DEVICES to GPUs "
        "that a single build supports; docs/gpus.md lists them."
    )


def driver_remedy(machine: Machine) -> str:
    newest = CUDA_BUILDS[0].driver
    # Blackwell cards work with the open kernel modules only.
    blackwell = any((card.capability or 0) >= _BLACKWELL for card in machine.cards)
    package = f"nvidia-driver-{newest}{'-open' if blackwell else ''}"
    command = f"sudo apt-get install {package}"
    return f"Install NVIDIA's driver {newest} (on Ubuntu, `{command}`) and reboot."
