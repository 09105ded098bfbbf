"""The settings that a search may try, whether a sampler proposes them or a grid lists them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from aac.common.errors import InputError
from aac.common.files import digest
from aac.config.chains import settings_in_effect
from aac.config.experiment import Experiment, after_training, path_of
from aac.config.fields import Value
from aac.planning.definition import SweepDefinition
from aac.planning.grid import Grid, GridCell, expand
from aac.search.halving import rungs_for
from aac.store.study import Dimension, SearchTrial, Study


@dataclass(frozen=True)
class Candidate:
    name: str
    #: By short key, the searched settings that have an effect on it.
    settings: dict[str, Value]
    experiment: Experiment


class SearchField(ABC):
    #: By short key: the settings that trials differ in, and those that the user fixed.
    space: dict[str, Dimension]
    fixed: dict[str, Value]
    #: See `Terms.cells`.
    cells: str
    #: Experiments that between them have every choice, and the ends of every range.
    probes: list[Experiment]
    notes: list[str]

    @cached_property
    def warmup(self) -> int:
        """One for all trials, or a longer one would buy a trial more epochs before it is judged."""
        return max(each.train.warmup_epochs for each in self.probes)

    @cached_property
    def lengths(self) -> tuple[int, int]:
        """The fewest epochs that a trial may have, and the most."""
        epochs = [each.train.epochs for each in self.probes]
        if (searched := self.space.get("epochs")) and not searched.choices:
            epochs += [int(searched.low), int(searched.high)]
        return min(epochs), max(epochs)

    def rungs(self, experiment: Experiment) -> list[int]:
        """The early ones are the same for all, so that no trial is judged against longer ones."""
        shortest, longest = self.lengths
        *early, _ = rungs_for(longest, self.warmup)
        latest = shortest - (shortest < longest)  # or the shortest would be finalists unjudged
        return [*(min(rung, latest) for rung in early), experiment.train.epochs]

    def listed(self) -> list[Candidate]:
        """The candidates that are known from the start."""
        return []

    def propose(self, study: Study, is_new: Callable[[Experiment], bool]) -> Candidate | None:
        """One more candidate, or None if no new one is left."""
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
