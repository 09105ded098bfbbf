"""A search as it is stored: what it varies, its trials, and their validation scores.

`study.json` is the search's record, and holds no test score. While the search runs, each decision
adds a line to `changes.jsonl` beside it, so that its cost does not grow with the study.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from aac.common.errors import InputError
from aac.common.files import read_json, read_published, write_json
from aac.common.shared_disk import exists, refresh
from aac.config.fields import Value, show
from aac.store.layout import FORMAT, check_format, runs_folder
from aac.store.steps import Step

TrialState = Literal["pending", "paused", "stopped", "finished", "diverged", "failed"]


@dataclass(frozen=True)
class Dimension:
    """The values of one setting: `choices`, or else the range from `low` to `high`."""

    choices: list[Value] = field(default_factory=list)
    low: float = 0
    high: float = 0
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        if self.choices:
            return ", ".join(map(show, self.choices))
        return f"{show(self.low)} to {show(self.high)}" + " (log)" * self.log


@dataclass(frozen=True)
class Terms:
    """All that trials must have in common to be compared. Settings are by short key."""

    #: Whether the trials are a grid's cells, and not a sampler's proposals.
    screen: bool
    space: dict[str, Dimension]
    fixed: dict[str, Value]
    #: The `exclude` entries of a search, or a digest of a screened grid's cells.
    cells: str
    size: str
    #: A digest of the training and validation splits.
    data: str
    #: A column of a run's history, such as `val_cider_d`.
    metric: str
    seed: int


@dataclass
class SearchTrial:
    """One setting on the search's seed."""

    number: int
    name: str
    #: Its value of each searched setting that has an effect on it.
    settings: dict[str, Value]
    #: By stage, the keys of its training and of the steps that this reads.
    keys: dict[str, list[str]]
    #: The epochs after which it is judged. The last is the end of its training.
    rungs: list[int]
    #: The epoch that it has been told to reach.
    goal: int
    #: For each epoch that the search has seen: the score of the epoch that would be kept by then.
    scores: list[float] = field(default_factory=list)
    failure: str = ""
    #: Whether the failure is a NaN or infinite loss. That is a result, and is not retried.
    diverged: bool = False
    #: By name, the settings of each training earlier in its chain, the earliest first.
    parents: dict[str, dict[str, Value]] = field(default_factory=dict)
    #: Equal for trials that may be compared at an early rung. Format 1 has none.
    pace: str = ""
    #: Its lowest validation loss up to the first rung, where that rung goes by the loss.
    first_loss: float | None = None

    def merit(self, rung: int) -> float:
        """What it is ranked by at a rung that it has reached. Greater is better."""
        by_loss = rung == 0 and self.first_loss is not None
        return -(self.first_loss or 0) if by_loss else self.scores[self.rungs[rung] - 1]

    @property
    def finished(self) -> bool:
        return self.level == len(self.rungs) and not self.failure

    @property
    def parent_keys(self) -> list[str]:
        return self.keys["train"][1:]

    @property
    def label(self) -> str:
        return f"trial {self.number}"

    @property
    def level(self) -> int:
        """How many rungs it has reached."""
        return sum(rung <= len(self.scores) for rung in self.rungs)

    @property
    def busy(self) -> bool:
        return not self.failure and len(self.scores) < self.goal

    @property
    def standing(self) -> tuple[int, float]:
        """Greater is better. Only a finished trial's score counts, since paces may differ."""
        return (0 if self.failure else self.level, self.scores[-1] if self.finished else 0.0)

    def step(self, root: Path) -> Step:
        return Step.stored("train", root, self.keys["train"][0])


@dataclass(frozen=True)
class RungResult:
    """The cost of training one trial up to one rung."""

    trial: int
    reached: int
    #: What it cost, also where the store had those epochs already.
    epochs: int
    seconds: float


@dataclass
class Study:
    terms: Terms
    trials: list[SearchTrial] = field(default_factory=list)
    #: In the order in which they ended.
    stints: list[RungResult] = field(default_factory=list)
    #: The budget that it last ran with.
    most_trials: int | None = None
    most_hours: float | None = None
    #: How many settings it confirms.
    keep: int = 1
    #: Wall-clock time of searching, over all its starts.
    seconds: float = 0.0
    #: The numbers of the trials to confirm, best first, as of when it was last over.
    finalists: list[int] = field(default_factory=list)
    #: Whether its budget is spent.
    over: bool = False
    #: How often it has been stored. A line of changes has the number that it leads to.
    revision: int = field(default=0, compare=False)
    format: int = FORMAT

    @property
    def epochs(self) -> int:
        return sum(stint.epochs for stint in self.stints)

    @property
    def ranking(self) -> list[SearchTrial]:
        """The trials that have a score and did not fail, by how far they came and then by score."""
        scored = [trial for trial in self.trials if trial.scores and not trial.failure]
        return sorted(scored, key=lambda trial: (trial.level, trial.scores[-1]), reverse=True)

    @property
    def faults(self) -> list[SearchTrial]:
        """The trials that failed. A loss that diverges is a result, unless nothing else is left."""
        scored = bool(self.ranking)
        return [trial for trial in self.trials if trial.failure and not (trial.diverged and scored)]

    def state(self, trial: SearchTrial) -> TrialState:
        if trial.failure:
            return "diverged" if trial.diverged else "failed"
        if trial.finished:
            return "finished"
        if trial.busy:
            return "pending"
        return "stopped" if self.over else "paused"

    def save(self, root: Path, name: str) -> None:
        path, changes = study_file(root, name), _changes_file(root, name)
        if not exists(path):  # they would be of a study that was deleted
            changes.unlink(missing_ok=True)
        self.revision += 1
        write_json(path, asdict(self))
        changes.unlink(missing_ok=True)

    def save_change(self, root: Path, name: str, trial: SearchTrial | None) -> None:
        """Store the time, that trial and the latest stint. The process must have called `save`."""
        self.revision += 1
        line = {
            "revision": self.revision,
            "seconds": self.seconds,
            "trial": trial and asdict(trial),
            "stints": [len(self.stints), *map(asdict, self.stints[-1:])],
        }
        with _changes_file(root, name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
            file.flush()
            os.fsync(file.fileno())


class DamagedStudy(InputError):
    pass


def studies_folder(root: Path) -> Path:
    return runs_folder(root) / "searches"


def study_file(root: Path, name: str) -> Path:
    return studies_folder(root) / name / "study.json"


def _changes_file(root: Path, name: str) -> Path:
    return study_file(root, name).with_name("changes.jsonl")


def journal_file(root: Path, name: str) -> Path:
    """A view of the study, for optuna-dashboard."""
    return study_file(root, name).with_name("optuna.log")


def stored_studies(root: Path) -> list[str]:
    names = (folder.name for folder in refresh(studies_folder(root)))
    return [name for name in names if exists(study_file(root, name))]


def load_study(root: Path, name: str) -> Study | None:
    path = study_file(root, name)
    try:
        # These first: by the time that they are gone, the whole file has them.
        changes = _read_changes(_changes_file(root, name))
        study = study_from(read_json(path), path)
        for line in changes:
            if line["revision"] == study.revision + 1:
                _apply(study, line)
        return study
    except FileNotFoundError:
        return None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedStudy(
            f"{path} is damaged ({error}). Restore it, or delete {path.parent} to search anew: "
            "the runs in the store are reused."
        ) from error


def _read_changes(path: Path) -> list[Any]:
    """A kill may have cut off the last line, and nothing was done on the strength of that."""
    try:
        return list(map(json.loads, read_published(path).split(b"\n")[:-1]))
    except FileNotFoundError:
        return []


def _apply(study: Study, line: dict[str, Any]) -> None:
    study.revision, study.seconds = line["revision"], line["seconds"]
    if trial := line["trial"]:
        study.trials[trial["number"] : trial["number"] + 1] = [SearchTrial(**trial)]
    count, *latest = line["stints"]
    if count > len(study.stints):
        study.stints += (RungResult(**each) for each in latest)


def study_from(content: dict[str, Any], origin: Path) -> Study:
    """The study that `asdict` turned into `content`."""
    check_format(content["format"], origin)
    space = {key: Dimension(**entry) for key, entry in content["terms"]["space"].items()}
    nested: dict[str, Any] = {
        "terms": Terms(**content["terms"] | {"space": space}),
        # Format 1 had `sources`, and its trials count as released code's.
        "trials": [
            SearchTrial(**{k: v for k, v in entry.items() if k != "sources"})
            for entry in content["trials"]
        ],
        "stints": [RungResult(**entry) for entry in content["stints"]],
    }
    return Study(**content | nested)
