"""Which rows a sweep file's `labels` name."""

from collections.abc import Mapping
from dataclasses import replace

from aac.common.errors import InputError
from aac.config.chains import settings_in_effect
from aac.config.experiment import key_of
from aac.config.labels import check_label, read_label
from aac.config.presets import with_preset
from aac.planning.axes import Axes, fits, listed_axes
from aac.planning.grid import Grid, GridCell
from aac.store.manifest import Manifest


def checked_labels(labels: object) -> dict[str, Axes]:
    example = "as in labels={'Ours': {'lambda': 0.5}}"
    if not isinstance(labels, Mapping) or not all(
        isinstance(settings, Mapping) and settings for settings in labels.values()
    ):
        raise InputError(f"labels maps each name to the settings of its rows, {example}.")
    rules: dict[str, Axes] = {}
    for name, settings in labels.items():
        (rule,) = listed_axes(settings, "labels")
        if twin := next((other for other in rules if rules[other] == rule), None):
            raise InputError(f"The labels {twin!r} and {name!r} have the same settings. Keep one.")
        rules[check_label(name)] = rule
    return rules


def with_labels(manifest: Manifest, grid: Grid, rules: Mapping[str, Axes]) -> Manifest:
    """A row gets every label that fits it, except one that a narrower label replaces."""
    if not rules:
        return manifest
    fitting = {
        cell.name: [name for name, rule in rules.items() if _fits(cell, rule, grid)]
        for cell in grid.cells
    }
    rows = [
        replace(row, called=_narrowest(fitting[row.name], rules)) for row in manifest.configurations
    ]
    used = {name for own in fitting.values() for name in own}
    notes = [
        f"The label {read_label(name).text} fits no row." for name in rules if name not in used
    ]
    return replace(manifest, configurations=rows, notes=[*manifest.notes, *notes])


def _fits(cell: GridCell, rule: Axes, grid: Grid) -> bool:
    settings = settings_in_effect(cell.experiment)
    named = grid.fixed | cell.axes
    settings |= {path: named[key_of(path)] for path in rule if key_of(path) in named}
    if "preset" in rule and "preset" not in settings:
        # A row that spells out a preset's settings is that preset.
        for preset in rule["preset"]:
            meant = with_preset({"preset": preset})
            if meant.items() <= (settings | {"preset": preset}).items():
                settings["preset"] = preset
    return fits(settings, rule)


def _narrowest(names: list[str], rules: Mapping[str, Axes]) -> list[str]:
    def covers(wide: Axes, narrow: Axes) -> bool:
        return all(path in narrow and set(narrow[path]) <= set(wide[path]) for path in wide)

    return [
        name
        for name in names
        if not any(other != name and covers(rules[name], rules[other]) for other in names)
    ]
