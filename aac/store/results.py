"""What the run folders say about a run. Reports and the MLflow mirror both read this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aac.store.files import read_json
from aac.store.layout import HISTORY, SCORES
from aac.store.manifest import Run
from aac.store.steps import Record, Step

State = Literal["done", "failed", "pending"]


@dataclass(frozen=True)
class Result:
    seed: int
    state: State
    folder: Path
    #: By split, then metric. A metric that could not be computed is absent.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    #: Why, for each absent metric.
    unavailable: dict[str, str] = field(default_factory=dict)
    #: By split: the scorer, the tokenizer, and the clips and references.
    signatures: dict[str, str] = field(default_factory=dict)
    #: By stage, for a run that is done.
    records: dict[str, Record] = field(default_factory=dict)
    failure: str | None = None


def read_result(root: Path, run: Run) -> Result:
    train, _, score = steps = run.steps(root)
    records = {step.stage: record for step in steps if (record := step.record())}
    if len(records) == len(steps):
        scored = read_json(score.folder / SCORES)
        return Result(run.seed, "done", train.folder, records=records, **scored)
    for step in steps:
        if failure := step.failure():
            return Result(run.seed, "failed", train.folder, failure=failure["message"])
    return Result(run.seed, "pending", train.folder)


def read_history(train: Step) -> list[dict[str, Any]]:
    """An entry per finished epoch: of the result if there is one, else of the attempt under way."""
    for folder in [train.folder] if train.record() else [train.work, train.folder]:
        try:
            return list(read_json(folder / HISTORY))
        except (FileNotFoundError, ValueError):
            continue
    return []
