"""Sweeps over audio captioning models, with seeds, t-tests and tables.

The public API is `Experiment` and `Sweep`; the subpackages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aac.config.experiment import Experiment
    from aac.sweep.definition import Sweep

__version__ = "0.1.0"
__all__ = ["Experiment", "Sweep"]

_HOMES = {"Experiment": "aac.config.experiment", "Sweep": "aac.sweep.definition"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
