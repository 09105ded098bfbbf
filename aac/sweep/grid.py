"""From a sweep's axes to its distinct configurations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aac.config.errors import InputError
from aac.config.experiment import (
    SPECS,
    Experiment,
    checked,
    effective,
    given,
    key_of,
    path_of,
    resolve,
)
from aac.config.fields import Value, show

if TYPE_CHECKING:
    from aac.sweep.definition import Sweep

MAX_CELLS = 100_000

Axes = dict[str, list[Value]]


@dataclass(frozen=True)
class Cell:
    name: str
    #: By short key; an axis that has no effect on this cell is left out.
    axes: dict[str, Value]
    experiment: Experiment


@dataclass(frozen=True)
class Grid:
    axes: list[str]
    #: The settings that were given one value for the whole sweep.
    fixed: dict[str, Value]
    cells: list[Cell]
    baseline: str
    notes: list[str]


def expand(sweep: Sweep, size: str, overrides: Mapping[str, Iterable[object]]) -> Grid:
    """Later sources win: the size, the base, the grid, the tiny grid, then `--set`."""
    if not isinstance(sweep.base, Experiment):
        raise InputError("A sweep's base is an Experiment, as in base=Experiment(fusion='dual').")
    grid, tiny_grid = _checked_axes(sweep.grid), _checked_axes(sweep.tiny_grid)
    own = grid | tiny_grid if size == "tiny" else grid
    axes = own | _checked_axes(overrides)
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells; the limit is {MAX_CELLS:,}. Narrow it.")

    distinct: dict[tuple[tuple[str, Value], ...], Experiment] = {}
    for values in itertools.product(*axes.values()):
        experiment = resolve(size, given(sweep.base), dict(zip(axes, values, strict=True)))
        distinct.setdefault(tuple(effective(experiment).items()), experiment)
    settings = [dict(items) for items in distinct]

    used = [path for path in axes if any(path in cell for cell in settings)]
    varying = [path for path in used if len(axes[path]) > 1]
    columns = [path for path in used if path in own or path in varying]
    cells = [
        Cell(_name(cell, varying or columns), _pick(cell, columns), experiment)
        for cell, experiment in zip(settings, distinct.values(), strict=True)
    ]
    notes = [
        f"{key_of(path)} has no effect on any configuration of this sweep."
        for path in axes
        if path not in used and (len(axes[path]) > 1 or path in _checked_axes(overrides))
    ]
    recipes = [experiment.train for experiment in distinct.values()]
    if any(recipe.epochs <= recipe.warmup_epochs for recipe in recipes):
        notes.append("Some runs end within their warm-up; train.warmup_epochs shortens it.")
    baseline = _find_baseline(sweep, own, _checked_axes(overrides), settings)
    if baseline is None:
        notes.append(
            f"The sweep file's baseline is not in this grid, so {cells[0].name} stands in."
        )
    fixed = {path: value for path, value in given(sweep.base).items() if path not in axes}
    fixed |= {path: axes[path][0] for path in used if path not in varying}
    keys = [key_of(path) for path in columns]
    return Grid(keys, _pick(fixed, fixed), cells, cells[baseline or 0].name, notes)


def _checked_axes(grid: Mapping[str, Iterable[object]]) -> Axes:
    if not isinstance(grid, Mapping):
        raise InputError("A grid maps settings to lists, as in grid={'m': [2, 3]}.")
    axes: Axes = {}
    for key, values in grid.items():
        path = path_of(key)
        if path in axes:
            raise InputError(f"The grid names {key_of(path)} twice. Keep one.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"The axis {key} is not a list. Write '{key}': [{values!r}].")
        # A set has no order of its own, and the order names the default baseline.
        ordered = sorted(values, key=str) if isinstance(values, set | frozenset) else values
        axes[path] = list(dict.fromkeys(SPECS[path].check(key_of(path), v) for v in ordered))
        if not axes[path]:
            raise InputError(f"The axis {key} is empty. Give it a value, or remove it.")
    return axes


def _pick(settings: Mapping[str, Value], paths: Iterable[str]) -> dict[str, Value]:
    return {key_of(path): settings[path] for path in paths if path in settings}


def _name(settings: Mapping[str, Value], paths: Iterable[str]) -> str:
    return ",".join(f"{key}={show(v)}" for key, v in _pick(settings, paths).items()) or "base"


def _find_baseline(
    sweep: Sweep, own: Axes, overridden: Axes, settings: list[dict[str, Value]]
) -> int | None:
    """The first cell that fits the sweep's baseline, unless `--set` has removed them all."""
    if not isinstance(sweep.baseline, Mapping):
        raise InputError("A baseline maps settings to values, as in baseline={'lambda': 0}.")
    wanted = checked(sweep.baseline)
    for index, cell in enumerate(settings):
        if wanted.items() <= cell.items():
            return index
    for path, value in wanted.items():
        offered = [*own.get(path, ()), *(cell[path] for cell in settings if path in cell)]
        if path not in overridden and offered and value not in offered:
            raise InputError(
                f"The baseline has {key_of(path)}={show(value)}, which is not in the grid. "
                f"Add it there, or choose from {', '.join(map(show, dict.fromkeys(offered)))}."
            )
    # {"m": 2, "lambda": 0} names the λ = 0 cell, on which M has no effect.
    for index, cell in enumerate(settings):
        shared = {path: value for path, value in wanted.items() if path in cell}
        if shared and shared.items() <= cell.items():
            return index
    return None
