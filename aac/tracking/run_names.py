"""Names for a plan's runs that stay distinct where MLflow's table cuts them short."""

from collections.abc import Sequence

from aac.config.fields import Value, show
from aac.config.labels import differing_axes, read_label
from aac.config.presets import PUBLISHED_NAMES, with_published_name
from aac.store.manifest import Configuration, Manifest

#: About how many characters of a name the table shows.
_VISIBLE = 16


class RunNames:
    """A run's tag `config` keeps its configuration's whole name."""

    def __init__(self, manifest: Manifest) -> None:
        rows = manifest.configurations
        names = [_label(row) or with_published_name(row.name) for row in rows]
        if len(set(names)) < len(names) or max(map(len, names), default=0) > _VISIBLE:
            names = _by_values(rows)
        if len({name[:_VISIBLE] for name in names}) < len(names):
            names = [f"[{number}] {name}" for number, name in enumerate(names, start=1)]
        self._names = dict(zip((row.name for row in rows), names, strict=True))
        self._seed_first = max(map(len, names), default=0) + len(" seed 0") > _VISIBLE

    def of(self, config: str) -> str:
        return self._names[config]

    def of_seed(self, config: str, seed: int | None) -> str:
        """None stands for the ensemble of its seeds."""
        name, which = self._names[config], "ensemble" if seed is None else f"seed {seed}"
        return f"{which}: {name}" if self._seed_first else f"{name} {which}"


def _label(row: Configuration) -> str:
    return ", ".join(read_label(written).text for written in row.called)


def _by_values(rows: Sequence[Configuration]) -> list[str]:
    """Each row's label, and its values on the axes that tell it from the rows with that label."""
    groups: dict[str, list[Configuration]] = {}
    for row in rows:
        groups.setdefault(_label(row), []).append(row)
    names = {}
    for label, group in groups.items():
        differing = differing_axes([row.axes for row in group])
        differing.sort(key=lambda axis: axis == "corpus")
        for row in group:
            values = [_value(axis, row.axes[axis]) for axis in differing if axis in row.axes]
            parts = [label, *values] if label or not row.parents else []
            names[row.name] = ", ".join(filter(None, parts)) or with_published_name(row.name)
    return [names[row.name] for row in rows]


def _value(axis: str, value: Value) -> str:
    if isinstance(value, bool):
        return f"{'' if value else 'not '}{axis.rpartition('.')[2]}"
    return PUBLISHED_NAMES[str(value)] if axis == "preset" else show(value)
