"""From an experiment to its jobs at each seed, with the parents that it starts from."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from aac.config.chains import (
    chain_name,
    chain_of,
    parent_of,
    tested_on,
    trained_on,
    training_identity,
)
from aac.config.experiment import Experiment
from aac.data.corpus import Corpus
from aac.data.pooling import Corpora, HeldOut, RunData, held_out_by
from aac.planning.sources import SourceFinder
from aac.stages.keys import RunPlanner
from aac.stages.train import ParentJob
from aac.store.code_identity import RootCode


class ChainPlanner:
    """A parent is one step for all its children, so it leaves out what any of them is judged on."""

    def __init__(
        self,
        root: Path,
        corpora: Mapping[str, Corpus],
        experiments: Iterable[Experiment],
        code: RootCode | None = None,
        find: SourceFinder | None = None,
    ) -> None:
        self.root, self.corpora, self.code = root, Corpora(corpora), code or RootCode(root)
        self._find, self._planner = find or SourceFinder(), RunPlanner(root, self.code)
        self._held_out: dict[Hashable, set[HeldOut]] = {}
        self._parents: dict[Hashable, list[ParentJob]] = {}
        for experiment in experiments:
            self._protect(experiment)

    def data(self, experiment: Experiment) -> RunData:
        """What it reads as a row of the table."""
        self._protect(experiment)  # a search proposes experiments as it goes
        merged = experiment.train.merge_validation
        return self.corpora.run_data(self._names(experiment), merged, tested_on(experiment))

    def data_of_parent(self, parent: Experiment) -> RunData:
        held_out, merged = self._held_out[training_identity(parent)], parent.train.merge_validation
        return self.corpora.run_data(self._names(parent), merged, held_out=held_out)

    def runs(self, experiment: Experiment, seeds: Sequence[int]) -> list[dict[str, list[Any]]]:
        """For each seed, the jobs by stage."""
        return self._runs(experiment, self.data(experiment), seeds)

    def ensemble(self, experiment: Experiment, seeds: Sequence[int]) -> dict[str, list[Any]]:
        """The jobs by stage that decode and score its runs as one model."""
        return self._planner.ensemble(self.runs(experiment, seeds))

    def _runs(
        self, experiment: Experiment, data: RunData, seeds: Sequence[int]
    ) -> list[dict[str, list[Any]]]:
        sources, parents = self._find(experiment), self._parents_of(experiment, seeds)
        return self._planner.runs(experiment, data, seeds, sources, parents)

    def _parents_of(self, child: Experiment, seeds: Sequence[int]) -> list[ParentJob]:
        if (parent := parent_of(child)) is None:
            return []
        if (asked := (training_identity(parent), *seeds)) not in self._parents:
            runs, name = self._runs(parent, self.data_of_parent(parent), seeds), chain_name(parent)
            self._parents[asked] = [ParentJob.of(run["train"][0], name) for run in runs]
        return self._parents[asked]

    def _protect(self, experiment: Experiment) -> None:
        """Keep the evaluation splits of each run in its chain from the ancestors of that run."""
        held_out: set[HeldOut] = set()
        for link in reversed(chain_of(experiment)):
            merged = link.train.merge_validation
            held_out.update(held_out_by(self._names(link)[0], merged, tested_on(link)))
            if link is not experiment:
                self._held_out.setdefault(training_identity(link), set()).update(held_out)

    def _names(self, experiment: Experiment) -> list[str]:
        return trained_on(experiment) or list(self.corpora.by_name)[:1]
