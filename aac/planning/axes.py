"""A sweep file's grid as a list of checked products, each with the settings that lie under it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from aac.common.errors import InputError
from aac.config.experiment import check, given, key_of, path_of
from aac.config.fields import Value, show
from aac.config.presets import PRESETS, RECIPE, with_preset
from aac.planning.definition import SweepDefinition

#: The values of each axis of one product, by dotted path.
Axes = dict[str, list[Value]]


class Product(NamedTuple):
    base: dict[str, Value]
    axes: Axes


def own_products(sweep: SweepDefinition, size: str) -> list[Axes]:
    """What the file itself asks for at `size`."""
    products, coarser = listed_axes(sweep.grid, "grid"), listed_axes(sweep.tiny_grid, "tiny_grid")
    if not products or not coarser:
        raise InputError("The grid is an empty list. Give it a cell, as in grid=[{'m': 2}].")
    if size != "tiny":
        return products
    if not isinstance(sweep.tiny_grid, Mapping):
        return coarser
    named = union(products)
    return [
        product
        | {path: v for path, v in coarser[0].items() if path in product or path not in named}
        for product in products
    ]


def laid_over_base(sweep: SweepDefinition, own: Axes, typed: Axes, whole: Axes) -> Product:
    """A preset axis takes its settings from every earlier source, for all its cells alike.

    So the `blind` control is the same model as the baseline beside it. `whole` has the axes of
    all the file's products.
    """
    axes = {path: v for path, v in own.items() if path not in preset_paths(typed)} | typed
    taken = taken_from_base(whole | typed) if "preset" in axes else set()
    return Product({p: v for p, v in base_settings(sweep).items() if p not in taken}, axes)


def base_settings(sweep: SweepDefinition) -> dict[str, Value]:
    """The base's preset is only a start, which the grid may change, so its name is not kept."""
    settings = with_preset(given(sweep.base))
    settings.pop("preset", None)
    return settings


def preset_paths(axes: Axes) -> set[str]:
    return {path for name in axes.get("preset", ()) for path in PRESETS[str(name)]}


def replaced_axes_notes(own: Iterable[str], typed: Axes) -> list[str]:
    """Name the sweep file's axes, `own`, that a preset in `--set` has replaced."""
    presets, replaced = ",".join(map(str, typed.get("preset", ()))), preset_paths(typed)
    return [
        f"--set preset={presets} sets {key_of(path)}, so the sweep file's values for "
        f"{key_of(path)} are not used."
        for path in own
        if path in replaced and path not in typed
    ]


def taken_from_base(axes: Axes) -> set[str]:
    """A preset that names no encoder or recipe keeps the base's, whatever the others name."""
    return preset_paths(axes) - {"encoder.name", RECIPE}


def check_preset_holds(cell: Mapping[str, Value]) -> None:
    """A row that is named for a preset is that system."""
    for path, value in PRESETS.get(str(cell.get("preset")), {}).items():
        if cell.get(path, value) != value:
            key = key_of(path)
            raise InputError(
                f"preset={cell['preset']} means {key}={show(value)}, so it cannot also have "
                f"{key}={show(cell[path])}. Drop one of the two; or, to vary a preset's own "
                "settings, name it in the sweep's base."
            )


def fits(settings: Mapping[str, Value], rule: Axes) -> bool:
    """Whether an `exclude` entry leaves out the cell that has these settings."""
    return all(settings.get(path) in values for path, values in rule.items())


def listed_axes(given: object, argument: str) -> list[Axes]:
    maps: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Mapping) for each in maps):
        raise InputError(
            f"A sweep's {argument} maps settings to values, as in {argument}={{'m': [2, 3]}}, "
            "or is a list of such maps."
        )
    return list(map(checked_axes, maps))


def checked_axes(grid: Mapping[str, object]) -> Axes:
    axes: Axes = {}
    for key, values in grid.items():
        path = path_of(key)
        if path in axes:
            raise InputError(f"The grid names {key_of(path)} twice. Keep one.")
        # A set has no order of its own, and the order names the default baseline.
        if isinstance(values, set | frozenset):
            values = sorted(values, key=str)
        several = (
            values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        )
        axes[path] = list(dict.fromkeys(check(path, value) for value in several))
        if not axes[path]:
            raise InputError(f"The axis {key} is empty. Give it a value, or remove it.")
    return axes


def union(products: Sequence[Axes]) -> Axes:
    axes: Axes = {}
    for path, values in (axis for product in products for axis in product.items()):
        axes[path] = list(dict.fromkeys([*axes.get(path, ()), *values]))
    return axes
