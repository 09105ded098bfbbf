"""Sweeps over audio captioning models, with seeds, t-tests and tables.

The public API is what `__all__` names; the subpackages are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aac.config.experiment import Experiment
    from aac.config.plugins import plugin
    from aac.models.frames import Frames
    from aac.stages.caption_any import Caption, caption
    from aac.stages.score_any import Scores, score
    from aac.sweep.definition import Sweep
    from aac.sweep.search.definition import Range, Search
    from aac.training.objective import Batch, Sizes

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Caption",
    "Experiment",
    "Frames",
    "Range",
    "Scores",
    "Search",
    "Sizes",
    "Sweep",
    "caption",
    "plugin",
    "score",
]

_HOMES = {
    "Experiment": "aac.config.experiment",
    "Batch": "aac.training.objective",
    "Sizes": "aac.training.objective",
    "Frames": "aac.models.frames",
    "plugin": "aac.config.plugins",
    "Caption": "aac.stages.caption_any",
    "caption": "aac.stages.caption_any",
    "Scores": "aac.stages.score_any",
    "score": "aac.stages.score_any",
    "Sweep": "aac.sweep.definition",
    "Search": "aac.sweep.search.definition",
    "Range": "aac.sweep.search.definition",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
