"""The plan: every trial of a sweep, and which of its steps are still to run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from aac.common.errors import InputError
from aac.config.chains import CORPUS, TEST_ON, chain_name, chain_of, trained_on
from aac.config.experiment import Experiment, listed_settings, plugins_of
from aac.config.fields import Value
from aac.config.registry import STAGES
from aac.data.corpus import joint_digest
from aac.planning.chains import ChainPlanner
from aac.planning.data_checks import left_out_clips
from aac.planning.grid import Grid, GridCell
from aac.planning.labels import Labeller, notes_on
from aac.planning.parents import check_parent
from aac.stages.base import Job, with_upstream
from aac.stages.score import ScoreJob
from aac.stages.train import ParentJob, TrainJob
from aac.store.cancellations import baselines_of
from aac.store.code_identity import in_key
from aac.store.manifest import Ancestor, Configuration, Manifest, Run

MAX_TRIALS = 300_000


@dataclass(frozen=True)
class Trial:
    """One configuration at one seed, or the ensemble of all its seeds."""

    config: str
    #: It scores the corpus's own test split.
    job: ScoreJob
    #: All the jobs that are no other run's, in the order of their stages.
    jobs: tuple[Job, ...]
    #: Those of them that must run.
    pending: tuple[Job, ...]
    #: Whether it is unfinished, and has no pending jobs because `aac cancel` has stopped it.
    cancelled: bool = False

    @property
    def due(self) -> tuple[str, ...]:
        """The stages of the pending jobs."""
        return tuple(dict.fromkeys(job.step.stage for job in self.pending))

    def pending_on(self, place: str) -> list[Job]:
        return [job for job in self.pending if job.stage.runs_on == place]

    @property
    def training(self) -> TrainJob:
        return self.job.decoding.training

    @property
    def scorings(self) -> list[ScoreJob]:
        """`job`, and one for each further test set."""
        return [job for job in self.jobs if isinstance(job, ScoreJob)]

    @property
    def label(self) -> str:
        return f"{self.config} {'ensemble' if self.is_ensemble else f'seed {self.training.seed}'}"

    @property
    def is_ensemble(self) -> bool:
        return bool(self.job.decoding.others)


@dataclass(frozen=True)
class Plan:
    root: Path
    manifest: Manifest
    #: In the grid's order.
    trials: list[Trial]
    #: The shared jobs that must run, parents included.
    shared: list[Job]
    #: They run after the trials.
    ensembles: Sequence[Trial] = ()

    @cached_property
    def unfinished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.pending]

    @cached_property
    def pending(self) -> dict[str, list[Any]]:
        """By stage, each job that must run."""
        jobs: dict[str, dict[str, Job]] = {stage: {} for stage in STAGES}
        for job in (*self.shared, *(job for trial in self.trials for job in trial.pending)):
            jobs[job.step.stage].setdefault(job.step.key, job)
        return {stage: list(own.values()) for stage, own in jobs.items()}

    @property
    def trainings(self) -> list[TrainJob]:
        return self.pending["train"]

    @property
    def parents(self) -> list[ParentJob]:
        """The parents that must be trained."""
        return [job for job in self.shared if isinstance(job, ParentJob)]

    def due(self, stage: str) -> list[Trial]:
        return [trial for trial in self.unfinished if stage in trial.due]


def make_plan(
    name: str,
    chains: ChainPlanner,
    size: str,
    grid: Grid,
    seeds: Sequence[int],
    notes: Sequence[str] = (),
    ensembled: Collection[str] = (),
    counts: Mapping[str, int] | None = None,
) -> Plan:
    """Nothing is written.

    `ensembled` names the cells whose seeds are also decoded together. `counts` says how many of the
    seeds each cell has, if not all.
    """
    if (count := len(grid.cells) * len(seeds)) > MAX_TRIALS:
        raise InputError(f"The sweep has {count:,} trials; the limit is {MAX_TRIALS:,}. Narrow it.")
    trials, configurations, describe = [], [], _Describer(chains, size, grid)
    ensembles, firsts = [], []
    for cell in grid.cells:
        runs = chains.runs(cell.experiment, seeds[: counts[cell.name]] if counts else seeds)
        trials += (own := [_trial(cell.name, jobs) for jobs in runs])
        firsts.append(own[0])
        configurations.append(describe(cell, own))
        if cell.name in ensembled:
            ensembles.append(_trial(cell.name, chains.ensemble(cell.experiment, seeds)))
            configurations[-1] = replace(configurations[-1], ensemble=_run(ensembles[-1]))
    labelled = (labels for c in configurations for labels in (c.labels, *c.tests.values()))
    metrics = [own for cell in grid.cells for own in plugins_of(cell.experiment, "metric")]
    read = with_upstream(shared_inputs(job for trial in trials for job in trial.jobs))
    splits = (s for trial in firsts for j in trial.training.chain for s in j.splits)
    manifest = Manifest(
        name=name,
        corpus=", ".join(corpus.name for corpus in describe.corpora),
        corpus_digest=describe.digest,
        size=size,
        axes=grid.axes,
        fixed=grid.fixed,
        baseline=grid.baseline,
        notes=[*grid.notes, *notes, *notes_on({label for each in labelled for label in each})],
        configurations=configurations,
        left_out=[vars(clip).copy() for clip in left_out_clips(chains, splits)],
        extra_metrics=list(dict.fromkeys(own.column for own in metrics)),
        better={
            own.column: better
            for own in metrics
            if (better := getattr(own.cls, "better", None)) in ("higher", "lower")
        },
        shared={
            name: sorted(job.step.key for job in read if job.step.stage == name)
            for name, stage in STAGES.items()
            if stage.shared
        },
        code=in_key(chains.code.identities),
    )
    return Plan(chains.root, manifest, trials, due_inputs(trials), ensembles)


def due_inputs(
    trials: Iterable[Trial], is_due: Callable[[Job], bool] = lambda job: job.is_due()
) -> list[Job]:
    """The shared jobs that must run before these trials."""
    return with_upstream(shared_inputs(job for trial in trials for job in trial.pending), is_due)


def distinct_score_jobs(trials: Iterable[Trial]) -> list[ScoreJob]:
    """One job for each combination of the settings that decide which metrics can be computed."""
    pairs = ((trial.training.experiment, trial.job) for trial in trials)
    return list({(each.score, each.train.characters): job for each, job in pairs}.values())


class _Describer:
    """Makes the stored form of a grid's cells."""

    def __init__(self, chains: ChainPlanner, size: str, grid: Grid) -> None:
        self._chains, experiments = chains, [cell.experiment for cell in grid.cells]
        data, read = dict.fromkeys(map(chains.data, experiments)), chains.corpora.by_name
        #: Those that validate some row.
        self.corpora = list({id(each.corpus): each.corpus for each in data}.values())
        self.digest = joint_digest(self.corpora)
        self._has_blocks = len(self.corpora) > 1 or any(each.tested for each in data)
        synthetic = {name for name, corpus in read.items() if corpus.synthetic}
        self._labeller = cache(lambda name: Labeller(read[name], size, experiments, synthetic))

    def __call__(self, cell: GridCell, trials: Sequence[Trial]) -> Configuration:
        data, training, step = (
            self._chains.data(cell.experiment),
            trials[0].training,
            trials[0].job.step,
        )
        own = data.train[0].corpus
        return Configuration(
            name=cell.name,
            axes=cell.axes,
            settings=stored_settings(cell.experiment),
            labels=self._labeller(own)(training) + check_parent(data.corpus, training),
            runs=list(map(_run, trials)),
            code=dict(step.code),
            kept=sorted(step.kept),
            corpus=own if self._has_blocks else "",
            data="" if data.digest == self.digest else data.digest,
            tests={
                name: self._labeller(name)(training) + check_parent(corpus, training, False)
                for name, corpus in data.tested.items()
            },
            parents=[
                Ancestor(chain_name(each), stored_settings(each), self._parents_data(each))
                for each in chain_of(cell.experiment)[:-1]
            ],
        )

    def _parents_data(self, parent: Experiment) -> str:
        return self._chains.data_of_parent(parent).digest


def stored_settings(experiment: Experiment) -> dict[str, Value]:
    """A configuration stays the same when its sweep gains a corpus or a test set."""
    unlisted = (TEST_ON,) if trained_on(experiment)[1:] else (TEST_ON, CORPUS)
    return {path: v for path, v in listed_settings(experiment).items() if path not in unlisted}


def shared_inputs(jobs: Iterable[Job]) -> list[Job]:
    return [above for job in jobs for above in job.reads if above.is_shared]


def _trial(config: str, by_stage: Mapping[str, Sequence[Any]]) -> Trial:
    jobs = tuple(job for name, own in by_stage.items() if not STAGES[name].shared for job in own)
    pending: dict[str, Job] = {}
    for job in jobs:
        if any(above.step.key in pending for above in job.reads) or job.is_due():
            pending[job.step.key] = job
    return Trial(config, by_stage["score"][0], jobs, tuple(pending.values()))


def _run(trial: Trial) -> Run:
    main = [job.step for job in (trial.training, trial.job.decoding, trial.job)]
    keys = [step.key for step in main]
    others = (job.step.folder for job in trial.jobs if job.step.key not in keys)
    paths = [folder.relative_to(main[0].folder).as_posix() for folder in others]
    tests = {
        job.decoding.evaluation.name: [job.decoding.step.key, job.step.key]
        for job in trial.scorings[1:]
    }
    parents = [job.step.key for job in trial.training.chain[:-1]]
    return Run(trial.training.seed, keys[0], keys[1], keys[2], paths, tests, parents)


def in_running_order(plan: Plan) -> list[list[Trial]]:
    """The trials that need a device, in groups that share their weights.

    They go row by row, so that whole rows of the table arrive early: the baseline, which every
    comparison needs, then the longest chains, and then the rows that lack least. What failed before
    goes last, so that it cannot stop the sweep early again before the rest has had its turn.
    """
    lacking = Counter(trial.config for trial in plan.due("train"))
    baselines = baselines_of(plan.manifest)

    def rank(trial: Trial) -> tuple[bool, bool, int, int]:
        jobs = trial.pending_on("device") if trial.training.step.folder.exists() else ()
        failed = any(job.step.failure() for job in jobs)
        return (
            failed,
            trial.config not in baselines,
            -len(trial.training.chain),
            lacking[trial.config],
        )

    groups: dict[str, list[Trial]] = {}
    for trial in sorted((t for t in plan.unfinished if t.pending_on("device")), key=rank):
        groups.setdefault(trial.training.step.key, []).append(trial)
    return list(groups.values())
