"""A command's corpora, name and flags, from which any grid becomes a plan."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from aac.common.errors import InputError, and_list
from aac.config.chains import chain_of, trained_on
from aac.config.experiment import Experiment
from aac.config.flags import Flags
from aac.planning.blocks import with_test_sets
from aac.planning.chains import ChainPlanner
from aac.planning.corpora import CommandCorpora
from aac.planning.data_checks import check_data
from aac.planning.definition import Product
from aac.planning.edits import apply_flags, check_kept_edits
from aac.planning.ensembles import ensembled_cells
from aac.planning.grid import Grid
from aac.planning.plan import Plan, make_plan
from aac.planning.recipe_notes import recipe_notes
from aac.planning.row_labels import checked_labels, with_labels
from aac.planning.seed_stages import design_of, earned_seeds
from aac.planning.sources import SourceFinder
from aac.planning.sweep_names import NamedAfter, default_name, usual_name
from aac.reports.sources.clips import keep_clips
from aac.stages.base import with_upstream
from aac.stages.lineage import share_fingerprints
from aac.stages.train import ParentJob, TrainJob
from aac.store.code_identity import RootCode
from aac.store.layout import FORMAT, prepare_root, runs_folder, stored_format
from aac.store.manifest import Configuration, Manifest, stored_manifest
from aac.store.staging import Staging


class Planner:
    """Nothing is written under the root before `settle`."""

    def __init__(
        self,
        flags: Flags,
        experiments: Sequence[Experiment],
        published: Sequence[Mapping[str, object]],
        lifetime: ExitStack,
        labels: Mapping[str, Product] = {},
    ) -> None:
        """Between them, the `experiments` name every corpus that any plan will use."""
        self.flags, self._experiments, self._published = flags, experiments, published
        self._labels = checked_labels(labels)
        self.corpora, self._find = CommandCorpora(flags, experiments, lifetime), SourceFinder()
        read = self.corpora.by_name
        own = dict.fromkeys((trained_on(each) or list(read))[0] for each in experiments)
        self.named_after = NamedAfter(
            [self.corpora.as_alone[name] for name in own], list(map(self.corpora.path, own))
        )
        self.name = flags.name or default_name(flags, self.named_after)
        self._code, self._edits_to_check = RootCode(flags.root), flags.keep_results
        self._staging: Staging | None = None
        self._queued: Mapping[str, int] = {}
        self.chains = self._chains()

    def apply_code_flags(self) -> list[str]:
        """Follow `--keep-results` and `--redo` for the code that is used. Returns notes."""
        if not (self.flags.keep_results or self.flags.redo):
            return []
        runs = (self.chains.runs(each, [0])[0] for each in self._experiments)
        jobs = with_upstream(job for run in runs for own in run.values() for job in own)
        notes = apply_flags(self._code, self.flags, self.name, jobs)
        self.chains = self._chains()
        return notes

    def settle(self) -> None:
        """Make the root ready. Plans of the built-in corpora must then be made again."""
        root = self.flags.root
        older = (stored_format(root) or FORMAT) < FORMAT
        prepare_root(root)
        if older:
            print(
                f"note: {root} now has storage format {FORMAT}. Its runs are unchanged, but "
                "earlier releases refuse it, so upgrade every machine that uses it."
            )
        self._code.save()
        if not self.flags.data:
            self.corpora.settle()
            self.chains = self._chains()
        rows = dict.fromkeys(map(self.chains.data, self._experiments))
        parents = (parent for each in self._experiments for parent in chain_of(each)[:-1])
        every = dict.fromkeys([*rows, *map(self.chains.data_of_parent, parents)])
        for test in {id(e.test): e.test for data in rows for e in data.evaluation_sets}.values():
            keep_clips(root, test)
        # Trials would otherwise read all the training audio for these.
        for split in dict.fromkeys(split for data in every for split in data.train):
            known = self.corpora.by_name[split.corpus].fingerprints
            share_fingerprints(runs_folder(root), split.kept, known)

    def test_seconds(self, job: TrainJob) -> float:
        """The length of the longest test clip that the run captions."""
        sets = (
            [] if isinstance(job, ParentJob) else self.chains.data(job.experiment).evaluation_sets
        )
        return max((clip.seconds for each in sets for clip in each.test.clips), default=0)

    def training(self, experiment: Experiment, seed: int) -> TrainJob:
        return self.chains.runs(experiment, [seed])[0]["train"][0]

    def plan(self, grid: Grid, at_most: bool = False) -> Plan:
        """With seed stages, plan the seeds earned so far, or with `at_most` all that may follow."""
        if not (stages := self.flags.seed_stages):
            return self._plan(grid, None)
        counts = dict.fromkeys((cell.name for cell in grid.cells), stages[0])
        plan = self._plan(grid, counts)
        self._staging = self._staging or design_of(plan, self.flags)
        earned, staging = earned_seeds(
            plan.manifest, self._staging, self.chains, grid, at_most, self._queued
        )
        if not at_most:
            self._queued = earned
        plan = plan if earned == counts else self._plan(grid, earned)
        return replace(plan, manifest=replace(plan.manifest, staging=staging))

    def _plan(self, grid: Grid, counts: Mapping[str, int] | None) -> Plan:
        flags, corpus = self.flags, self.named_after
        experiments = [cell.experiment for cell in grid.cells]
        notes = check_data(self.chains, experiments)
        notes = self.corpora.notes + notes + recipe_notes(self.chains, experiments, flags.size)
        ensembled = ensembled_cells(grid, flags.ensemble, flags.seeds)
        plan = make_plan(
            self.name, self.chains, flags.size, grid, flags.seeds, notes, ensembled, counts
        )
        if self._edits_to_check:
            check_kept_edits(plan)
            self._edits_to_check = False
        _check_nothing_is_retrained(plan)
        manifest = replace(
            with_test_sets(plan.manifest, grid, self.corpora.by_name, self._published),
            corpus_place=corpus.place,
            usual_name="" if flags.name else usual_name(flags, corpus.name),
        )
        return replace(plan, manifest=with_labels(manifest, grid, self._labels))

    def _chains(self) -> ChainPlanner:
        corpora = self.corpora.by_name
        return ChainPlanner(self.flags.root, corpora, self._experiments, self._code, self._find)


def _check_nothing_is_retrained(plan: Plan) -> None:
    """`test_on` only scores, so never silently retrain a run that was trained on its audio."""
    rows = {each.name: each for each in plan.manifest.configurations if each.tests}
    stored = stored_manifest(plan.root, plan.manifest.name) if rows else None
    before = {each.name: each for each in stored.configurations} if stored else {}
    for trial in plan.due("train"):
        row, earlier = rows.get(trial.config), before.get(trial.config)
        if not (stored and row and earlier) or _data(plan.manifest, row) == _data(stored, earlier):
            continue
        heard = {
            leak.held_out.corpus: split.whole.clips[leak.clip].name
            for link in trial.training.chain
            for split in link.splits
            for leak in split.leaks
            if leak.held_out.corpus in row.tests.keys() - earlier.tests.keys()
        }
        if heard and any(run.steps(plan.root)[0].record() for run in earlier.runs):
            raise InputError(
                f"test_on cannot score the finished runs of {trial.config} on "
                f"{and_list(list(heard))}: they were trained on recordings of that test split, "
                f"such as {min(heard.values())!r}. Leave it out of test_on; or give the sweep "
                "another --name, to train new runs without those clips."
            )


def _data(plan: Manifest, row: Configuration) -> list[str]:
    return [*(each.data for each in row.parents), row.data or plan.corpus_digest]
