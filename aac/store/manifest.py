"""A sweep's plans as they are stored: their configurations, and the steps behind each seed.

`runs/sweeps/NAME.json` is the plan that the sweep last ran with, and `NAME@ID.json` an earlier one.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from aac.common.errors import InputError, suggest
from aac.common.files import digest, read_json, write_json
from aac.common.shared_disk import refresh
from aac.config.fields import Value
from aac.store.layout import FORMAT, check_format, check_root, plan_label, runs_folder
from aac.store.lease import Lease
from aac.store.staging import Staging
from aac.store.steps import Step
from aac.store.study import DamagedStudy, Study, load_study, study_from


@dataclass(frozen=True)
class Run:
    """One configuration at one seed, by the keys of its steps."""

    seed: int
    train: str
    decode: str
    score: str
    #: The folders of its further steps, inside that of its training.
    others: list[str] = field(default_factory=list)
    #: By further test set, the keys of its decode and score steps. They are in `others` too.
    tests: dict[str, list[str]] = field(default_factory=dict)
    #: The keys of the trainings that it starts from, in the order of its configuration's `parents`.
    parents: list[str] = field(default_factory=list)

    def on(self, test_set: str) -> Run:
        """The run as it is scored on a further test set. Those steps have no validation split."""
        decode, score = self.tests[test_set]
        return Run(self.seed, self.train, decode, score, parents=self.parents)

    def other_steps(self, root: Path) -> Iterator[Step]:
        for path in self.others:
            step, parts = Step.stored("train", root, self.train), path.split("/")
            for stage, key in zip(parts[::2], parts[1::2], strict=True):
                step = Step.stored(stage, step, key)
            yield step

    def is_done(self, root: Path) -> bool:
        return all(step.record() for step in (*self.steps(root), *self.other_steps(root)))

    def steps(self, root: Path) -> tuple[Step, Step, Step]:
        train = Step.stored("train", root, self.train)
        decode = Step.stored("decode", train, self.decode)
        return train, decode, Step.stored("score", decode, self.score)


@dataclass(frozen=True)
class Ancestor:
    """A training earlier in a configuration's chain. It is neither decoded nor scored."""

    #: The chain up to it, such as `wavcaps → audiocaps`.
    name: str
    settings: dict[str, Value]
    #: A digest of all the clips that it reads.
    data: str


@dataclass(frozen=True)
class Configuration:
    name: str
    #: Its value on each axis that has an effect on it.
    axes: dict[str, Value]
    #: Every setting that has an effect, by dotted path.
    settings: dict[str, Value]
    #: What a reader of its numbers must know, such as "synthetic data".
    labels: list[str]
    runs: list[Run]
    #: By label, the identity of the code that its runs use. Format 1 has none, for released code.
    code: dict[str, str] = field(default_factory=dict)
    #: The labels of that code whose present edits `--keep-results` covers.
    kept: list[str] = field(default_factory=list)
    #: The corpus that validates and tests it. It is empty where that is the plan's only test set.
    corpus: str = ""
    #: A digest of all the clips that it reads. It is empty where that is `corpus_digest`.
    data: str = ""
    #: By further test set, what takes the place of `labels` there.
    tests: dict[str, list[str]] = field(default_factory=dict)
    #: The earliest first.
    parents: list[Ancestor] = field(default_factory=list)
    #: The steps of all its seeds as one model, if asked for. They lie in the lowest seed's folder.
    ensemble: Run | None = None
    #: The sweep file's labels that name it, as they were written.
    called: list[str] = field(default_factory=list)

    @property
    def scored(self) -> list[Run]:
        """Its runs, and then their ensemble."""
        return [*self.runs, self.ensemble] if self.ensemble else self.runs

    def on(self, test_set: str) -> Configuration:
        """The configuration as it is scored on its own corpus, or on one of its `tests`."""
        if test_set not in self.tests:
            return self
        runs = [run.on(test_set) for run in self.runs]
        ensemble = self.ensemble and self.ensemble.on(test_set)
        return replace(self, labels=self.tests[test_set], runs=runs, tests={}, ensemble=ensemble)


@dataclass(frozen=True)
class Quoted:
    """A published system's scores. They stand beside ours, and are never tested against."""

    system: str
    #: Empty where the row does not say.
    corpus: str
    source: str
    scores: dict[str, float]


@dataclass(frozen=True)
class PlannedTestSet:
    """A corpus's test split in a plan that has several. The fields are as in `Manifest`."""

    corpus: str
    baseline: str
    known_corpus: str
    clips: str
    published: list[Quoted]
    earlier_looks: list[list[int]] = field(default_factory=list)
    dropped: int = 0
    lost_seeds: dict[str, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    name: str
    corpus: str
    #: The same for two copies of a corpus, and different if any clip or caption differs.
    corpus_digest: str
    size: str
    axes: list[str]
    #: Settings that the user fixed for the whole sweep.
    fixed: dict[str, Value]
    baseline: str
    notes: list[str]
    configurations: list[Configuration]
    #: The columns of plug-in metrics.
    extra_metrics: list[str] = field(default_factory=list)
    #: `higher` or `lower`, for those of them that say which scores are better.
    better: dict[str, str] = field(default_factory=dict)
    published: list[Quoted] = field(default_factory=list)
    #: The name under which published rows fit the corpus, whatever its folder is called.
    known_corpus: str = ""
    #: The key of the test split's references and sample clips, under `runs/clips`.
    clips: str = ""
    #: The corpus's clips that no run used: each one's `split`, `file`, `kind` and `reason`.
    left_out: list[dict[str, str]] = field(default_factory=list)
    #: By stage, the keys of the features and proxies that its runs read.
    shared: dict[str, list[str]] = field(default_factory=dict)
    #: Whether its configurations are the baseline and the finalists of a search.
    searched: bool = False
    #: That search, which has a file of its own.
    study: Study | None = None
    #: A digest of the corpus's path, by which an edited corpus keeps its sweep's default name.
    corpus_place: str = ""
    #: `FILE-CORPUS-SIZE`, unless the user has named the sweep. Another corpus may have that name.
    usual_name: str = ""
    #: When another plan took its place, in seconds since 1970. It is 0 for the current plan.
    replaced: float = 0.0
    #: The other seeds at which its configurations were reported before. `looks.with_looks` gives
    #: this and the next two, and only MLflow's copy stores them.
    earlier_looks: list[list[int]] = field(default_factory=list)
    #: How many more configurations the sweep had then tested against its baseline.
    dropped: int = 0
    #: By configuration, the seeds that failed in an earlier plan and are not in this one.
    lost_seeds: dict[str, list[int]] = field(default_factory=dict)
    #: When it was planned, the identity of all the code that had any but the first.
    code: dict[str, str] = field(default_factory=dict)
    #: Where it has several. `baseline` and `clips` are then the first one's.
    test_sets: list[PlannedTestSet] = field(default_factory=list)
    #: Set if it adds seeds in stages. Each configuration then has the runs of those it has reached.
    staging: Staging | None = None
    #: Of a block, the plan that it is part of.
    whole: Manifest | None = field(default=None, compare=False, repr=False)
    format: int = FORMAT

    @cached_property
    def plan(self) -> str:
        """An id that is the same for two plans if their tables hold the same runs.

        A plan that adds seeds in stages keeps its id as it grows.
        """
        if staging := self.staging:
            first = [replace(c, runs=c.runs[: staging.stages[0]]) for c in self.configurations]
            start = replace(self, configurations=first, staging=None)
            return digest([start.plan, staging.stages, staging.seeds, staging.metric])[:8]
        rows = sorted([each.name, run.score] for each in self.configurations for run in each.scored)
        further = sorted(
            [each.name, name, score]
            for each in self.configurations
            for run in each.runs
            for name, (_, score) in run.tests.items()
            if self.test_sets
        )
        baselines = [each.baseline for each in self.test_sets]
        return digest([self.baseline, rows, *further, *baselines])[:8]

    @cached_property
    def blocks(self) -> list[Manifest]:
        """For each test set, a plan with only the configurations and the steps that score on it."""
        return [self._block(each) for each in self.test_sets] or [self]

    def _block(self, test_set: PlannedTestSet) -> Manifest:
        name = test_set.corpus
        rows = [each.on(name) for each in self.configurations if name in (each.corpus, *each.tests)]
        return replace(self, **vars(test_set), configurations=rows, test_sets=[], whole=self)

    @property
    def label(self) -> str:
        """The name by which commands take it."""
        return plan_label(self.name, self.plan) if self.replaced else self.name

    @property
    def seeds(self) -> list[int]:
        """With stages, all that a configuration can get."""
        return self.staging.seeds if self.staging else [r.seed for r in self.configurations[0].runs]

    @property
    def seeds_text(self) -> str:
        stages = f" in stages of {self.staging.text}" if self.staging else ""
        return f"seeds {' '.join(map(str, self.seeds))}{stages}"

    def as_json(self) -> dict[str, Any]:
        """`asdict` would take seconds to copy the clips that a large corpus leaves out."""
        return asdict(replace(self, left_out=[])) | {"left_out": self.left_out}

    def file(self, root: Path) -> Path:
        return sweeps_folder(root) / f"{self.label}.json"

    def update(self, root: Path) -> None:
        """Store it as it has grown. Another command's plan may be the current one by now."""
        with Lease(sweeps_folder(root)):
            earlier = stored_manifest(root, plan_label(self.name, self.plan))
            replace(self, replaced=earlier.replaced if earlier else 0.0)._write(root)

    def save(self, root: Path) -> None:
        """Make this the sweep's current plan. The one that was current becomes an earlier plan."""
        with Lease(sweeps_folder(root)):
            if (outgoing := stored_manifest(root, self.name)) and self.displaces(outgoing):
                replace(outgoing, replaced=time.time())._write(root)
            replace(self, replaced=0.0)._write(root)
            (sweeps_folder(root) / f"{plan_label(self.name, self.plan)}.json").unlink(
                missing_ok=True
            )

    def displaces(self, stored: Manifest) -> bool:
        """A search's plan only grows when the finalists join its baseline."""
        grows = stored.searched and all(
            each.runs in (own.runs for own in self.configurations) for each in stored.configurations
        )
        return stored.plan != self.plan and not (grows and len(stored.configurations) == 1)

    def _write(self, root: Path) -> None:
        write_json(self.file(root), replace(self, study=None).as_json())


def stored_manifest(root: Path, label: str) -> Manifest | None:
    """What is stored under the name of a sweep or of an earlier plan, if it can be read."""
    try:
        return _load(sweeps_folder(root) / f"{label}.json")
    except (OSError, _Damaged, DamagedStudy):
        return None


def readable_manifests(root: Path) -> list[Manifest]:
    """Every sweep's plans, current and earlier."""
    return [found for label in plan_files(root) if (found := stored_manifest(root, label))]


def earlier_plans(root: Path, sweep: str) -> list[Manifest]:
    """The readable ones, the latest first."""
    labels = (label for label in plan_files(root) if label.startswith(plan_label(sweep, "")))
    plans = filter(None, (stored_manifest(root, label) for label in labels))
    return sorted(plans, key=lambda plan: -plan.replaced)


class _Damaged(InputError):
    """Running the sweep again fixes this."""


def load_manifests(root: Path, names: Sequence[str]) -> list[Manifest]:
    """The named sweeps and plans under `root`, or every sweep's current plan."""
    labels = [stored_label(root, name) for name in names] or list(stored_sweeps(root))
    return [_load(sweeps_folder(root) / f"{label}.json") for label in dict.fromkeys(labels)]


def stored_label(root: Path, name: str) -> str:
    """The label of what a user has named. The current plan goes by its id too."""
    stored_sweeps(root)
    if name in (stored := plan_files(root)):
        return name
    sweep = name.partition("@")[0]
    current = stored_manifest(root, sweep) if sweep in stored else None
    if current and name == plan_label(sweep, current.plan):
        return sweep
    what = "plan" if "@" in name else "sweep"
    raise InputError(f"There is no {what} '{name}' under {root}. {suggest(name, stored)}")


def stored_sweeps(root: Path) -> dict[str, Path]:
    """`sweep_files`, of which there must be one."""
    check_root(root)
    if not (stored := sweep_files(root)):
        raise InputError(
            f"There is no sweep under {root}. Run one first, such as "
            "`python sweeps/grid_m_lambda.py`, or name its folder with --root."
        )
    return stored


def sweep_files(root: Path) -> dict[str, Path]:
    """The file of each sweep's current plan, by the sweep's name."""
    return {label: path for label, path in plan_files(root).items() if "@" not in label}


def plan_files(root: Path) -> dict[str, Path]:
    """The file of every plan, by its label."""
    return {path.stem: path for path in refresh(sweeps_folder(root)) if path.suffix == ".json"}


def sweeps_folder(root: Path) -> Path:
    return runs_folder(root) / "sweeps"


def manifest_from(content: dict[str, Any], origin: Path) -> Manifest:
    """The manifest that `asdict` turned into `content`."""
    check_format(content["format"], origin)
    nested: dict[str, Any] = {
        "configurations": list(map(_configuration_from, content["configurations"])),
        "test_sets": [PlannedTestSet(**_quoting(each)) for each in content.get("test_sets", [])],
        "study": content.get("study") and study_from(content["study"], origin),
        "staging": Staging(**content["staging"]) if content.get("staging") else None,
    }
    return Manifest(**_quoting(content) | nested)


def _configuration_from(entry: dict[str, Any]) -> Configuration:
    runs = [Run(**run) for run in entry["runs"]]
    parents = [Ancestor(**parent) for parent in entry.get("parents", [])]
    ensemble = Run(**entry["ensemble"]) if entry.get("ensemble") else None
    return replace(Configuration(**entry), runs=runs, parents=parents, ensemble=ensemble)


def _quoting(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | {"published": [Quoted(**row) for row in entry.get("published", [])]}


def _load(path: Path) -> Manifest:
    try:
        manifest = manifest_from(read_json(path), path)
        # A study is that of the current plan: its finalists are no earlier plan's rows.
        searching = manifest.searched and not manifest.replaced
        study = load_study(path.parents[2], path.stem) if searching else None
        return replace(manifest, study=study)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise _Damaged(
            f"{path} is damaged ({error}). Run its sweep's command again: that writes the file "
            "anew and reuses the finished runs."
        ) from error
