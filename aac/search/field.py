"""The settings that a search may try, whether a sampler proposes them or a grid lists them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aac.common.errors import InputError
from aac.common.files import digest
from aac.config.chains import settings_in_effect
from aac.config.experiment import Experiment, after_training, path_of
from aac.config.fields import Value
from aac.config.pace import pace_of, sets_pace
from aac.planning.definition import SweepDefinition
from aac.planning.grid import Grid, GridCell, expand
from aac.search.halving import FACTOR
from aac.store.study import Dimension, SearchTrial


@dataclass(frozen=True)
class Candidate:
    name: str
    #: By short key, the searched settings that have an effect on it.
    settings: dict[str, Value]
    experiment: Experiment


class Evidence(NamedTuple):
    """What a proposal may depend on."""

    #: The number of the trial to come.
    number: int
    #: The best trials and the latest, and so never more than a fixed number.
    trials: list[SearchTrial]


class SearchField(ABC):
    #: By short key: the settings that trials differ in, and those that the user fixed.
    space: dict[str, Dimension]
    fixed: dict[str, Value]
    #: See `Terms.cells`.
    cells: str
    #: Experiments that between them have every choice, and the ends of every range.
    probes: list[Experiment]
    notes: list[str]

    def pace_sizes(self, trials: int) -> list[int]:
        """About how many of that many trials have each pace."""
        if cells := self.listed():
            return list(Counter(pace_of(each.experiment) for each in cells).values())
        if len(set(map(pace_of, self.probes))) == 1:
            return [trials]
        rivals = 1 if all(map(sets_pace, self.space)) else FACTOR
        return [min(rivals, trials - first) for first in range(0, trials, rivals)]

    def listed(self) -> list[Candidate]:
        """The candidates that are known from the start."""
        return []

    def propose(
        self, evidence: Evidence, is_new: Callable[[Experiment], bool], beside: SearchTrial | None
    ) -> Candidate | None:
        """One more candidate, or None if no new one is left. It takes the pace of `beside`."""
        return None

    @abstractmethod
    def experiment(self, trial: SearchTrial) -> Experiment: ...

    @abstractmethod
    def confirmation(self, finalists: Sequence[SearchTrial]) -> Grid:
        """The baseline and the finalists."""


def trained_settings(experiment: Experiment) -> frozenset[tuple[str, Value]]:
    """Equal for experiments that share their weights."""
    settings = settings_in_effect(experiment).items()
    return frozenset(item for item in settings if not after_training(item[0], experiment))


class Screen(SearchField):
    """Cells that differ only in how they decode are one trial, and are confirmed together."""

    def __init__(
        self, sweep: SweepDefinition, size: str, overrides: Mapping[str, Iterable[object]]
    ) -> None:
        self._grid = grid = expand(sweep, size, overrides)
        shared: dict[frozenset[tuple[str, Value]], list[GridCell]] = {}
        for cell in grid.cells:
            shared.setdefault(trained_settings(cell.experiment), []).append(cell)
        if len(shared) < 2:
            raise InputError(
                "The grid trains one model, so --screen has nothing to choose from. Leave it out."
            )
        self._cells = {cells[0].name: cells for cells in shared.values()}
        self.probes = [cell.experiment for cell in grid.cells]
        values: dict[str, dict[Value, None]] = {axis: {} for axis in grid.axes}
        for cell in grid.cells:
            for key, value in cell.axes.items():
                if not after_training(path_of(key), cell.experiment):
                    values[key][value] = None
        self.space = {key: Dimension(list(seen)) for key, seen in values.items() if len(seen) > 1}
        self.fixed = {
            key: value
            for key, value in grid.fixed.items()
            if not after_training(path_of(key), self.probes[0])
        }
        self.cells = digest([[each.name, each.settings] for each in self.listed()])
        self.notes = grid.notes

    def listed(self) -> list[Candidate]:
        return [
            Candidate(
                name, {k: v for k, v in cell.axes.items() if k in self.space}, cell.experiment
            )
            for name, (cell, *_) in self._cells.items()
        ]

    def experiment(self, trial: SearchTrial) -> Experiment:
        return self._cells[trial.name][0].experiment

    def confirmation(self, finalists: Sequence[SearchTrial]) -> Grid:
        names = {cell.name for trial in finalists for cell in self._cells[trial.name]}
        names.add(self._grid.baseline)
        return replace(self._grid, cells=[c for c in self._grid.cells if c.name in names])
