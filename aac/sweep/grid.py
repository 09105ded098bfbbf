"""From a sweep's axes to its distinct configurations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aac.config.errors import InputError
from aac.config.experiment import (
    Experiment,
    check,
    checked,
    effective,
    given,
    key_of,
    path_of,
    resolve,
)
from aac.config.fields import Value, show
from aac.sweep.pairings import check_pairings

if TYPE_CHECKING:
    from aac.sweep.definition import Sweep

MAX_CELLS = 100_000

#: One product: the values of each of its axes, by dotted path.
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


@dataclass(frozen=True)
class _Point:
    experiment: Experiment
    #: Every setting that has an effect, and the preset.
    settings: dict[str, Value]
    #: The axes of the product that it came from.
    axes: Axes


def expand(sweep: Sweep, size: str, overrides: Mapping[str, Iterable[object]]) -> Grid:
    """Later sources win: the size, the base, the grid, the tiny grid, then `--set`."""
    if not isinstance(sweep.base, Experiment):
        raise InputError("A sweep's base is an Experiment, as in base=Experiment(fusion='dual').")
    products, typed = _products(sweep, size), _checked_axes(overrides)
    own, axes = _union(products), _union([product | typed for product in products])
    points = _points(sweep, size, products, typed)

    seen = {path: {p.settings[path] for p in points if path in p.settings} for path in axes}
    used = [path for path in axes if seen[path]]
    varying = [path for path in used if len(axes[path]) > 1 or len(seen[path]) > 1]
    columns = [path for path in used if path in own or path in varying]
    names = [_name(p, [path for path in varying or columns if path in p.axes]) for p in points]
    if len(set(names)) < len(names):
        names = [_name(point, used) for point in points]
    cells = [
        Cell(name, _pick(point.settings, columns), point.experiment)
        for name, point in zip(names, points, strict=True)
    ]
    notes = [
        f"{key_of(path)} has no effect on any configuration of this sweep."
        for path in axes
        if path not in used and (len(axes[path]) > 1 or path in typed)
    ]
    if any(p.experiment.train.epochs <= p.experiment.train.warmup_epochs for p in points):
        notes.append("Some runs end within their warm-up; train.warmup_epochs shortens it.")
    baseline = _find_baseline(sweep, own, typed, [point.settings for point in points])
    if baseline is None:
        notes.append(f"The sweep file's baseline is not in this grid, so {names[0]} stands in.")
    fixed = {}
    for path in [*given(sweep.base), *used]:
        values = {point.settings[path] for point in points if path in point.settings}
        if len(values) == 1 and path not in varying:
            fixed[key_of(path)] = values.pop()
    return Grid([key_of(path) for path in columns], fixed, cells, names[baseline or 0], notes)


def _products(sweep: Sweep, size: str) -> list[Axes]:
    def listed(grid: object) -> list[Axes]:
        return list(map(_checked_axes, grid if isinstance(grid, list | tuple) else [grid]))

    products, coarser = listed(sweep.grid), listed(sweep.tiny_grid)
    if not products or not coarser:
        raise InputError("The grid is an empty list. Give it a cell, as in grid=[{'m': 2}].")
    if size != "tiny":
        return products
    if not isinstance(sweep.tiny_grid, Mapping):
        return coarser
    named = _union(products)
    return [
        product
        | {path: v for path, v in coarser[0].items() if path in product or path not in named}
        for product in products
    ]


def _points(sweep: Sweep, size: str, products: list[Axes], typed: Axes) -> list[_Point]:
    count = sum(math.prod(map(len, (product | typed).values())) for product in products)
    if count > MAX_CELLS:
        raise InputError(f"The grid has {count:,} cells; the limit is {MAX_CELLS:,}. Narrow it.")
    rules = [sweep.exclude] if isinstance(sweep.exclude, Mapping) else sweep.exclude
    excluded = list(map(_checked_axes, rules))
    distinct: dict[frozenset[tuple[str, Value]], _Point] = {}
    for axes in (product | typed for product in products):
        for values in itertools.product(*axes.values()):
            experiment = resolve(size, given(sweep.base), dict(zip(axes, values, strict=True)))
            settings = effective(experiment)
            identity = frozenset(settings.items())
            settings |= {path: v for path, v in given(experiment).items() if path == "preset"}
            left_out = any(all(settings.get(p) in v for p, v in rule.items()) for rule in excluded)
            if not left_out and identity not in distinct:
                check_pairings(experiment)
                distinct[identity] = _Point(experiment, settings, axes)
    if not distinct:
        raise InputError("The sweep's exclude leaves no cell. Narrow it, or widen the grid.")
    return list(distinct.values())


def _checked_axes(grid: object) -> Axes:
    if not isinstance(grid, Mapping):
        raise InputError(
            "A grid maps settings to values, as in grid={'m': [2, 3]}, or is a list of such maps."
        )
    axes: Axes = {}
    for key, values in grid.items():
        path = path_of(key)
        if path in axes:
            raise InputError(f"The grid names {key_of(path)} twice. Keep one.")
        several = isinstance(values, Iterable) and not isinstance(values, str)
        # A set has no order of its own, and the order names the default baseline.
        ordered = sorted(values, key=str) if isinstance(values, set | frozenset) else values
        axes[path] = list(dict.fromkeys(check(path, v) for v in (ordered if several else [values])))
        if not axes[path]:
            raise InputError(f"The axis {key} is empty. Give it a value, or remove it.")
    return axes


def _union(products: Sequence[Axes]) -> Axes:
    axes: Axes = {}
    for path, values in (axis for product in products for axis in product.items()):
        axes[path] = list(dict.fromkeys([*axes.get(path, ()), *values]))
    return axes


def _pick(settings: Mapping[str, Value], paths: Iterable[str]) -> dict[str, Value]:
    return {key_of(path): settings[path] for path in paths if path in settings}


def _name(point: _Point, paths: Iterable[str]) -> str:
    return ",".join(f"{k}={show(v)}" for k, v in _pick(point.settings, paths).items()) or "base"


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
