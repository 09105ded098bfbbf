"""What the run folders say about a run. Reports and the MLflow mirror both read this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aac.common.files import read_json
from aac.store.layout import HISTORY, SCORES, WEIGHTS
from aac.store.manifest import Run
from aac.store.steps import Record, Step

RunState = Literal["done", "failed", "pending", "cancelled"]
Epoch = dict[str, Any]

#: In a run's `code`: torch's version; and the mark of a format 1 plan, which names no code.
TORCH, ALL_RELEASED = "torch", "released"
#: There too, it stands before the name of each plug-in that the run was trained with.
PLUGIN = "plug-in "
#: What a run cost. Stage 1, an encoder's stored outputs and the parents are shared with other runs.
COSTS = (
    "trained_epochs",
    "chosen_epoch",
    "train_seconds",
    "stage1_seconds",
    "decode_seconds",
    "weights_bytes",
    "encode_seconds",
    "checkpointed_epochs",
    "parent_seconds",
    "trained_parameters",
    "total_parameters",
    "clip_seconds",
)


@dataclass(frozen=True)
class Result:
    seed: int
    state: RunState
    folder: Path
    #: By split, then metric. A metric that could not be computed is absent.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    #: Why, for each absent metric.
    unavailable: dict[str, str] = field(default_factory=dict)
    #: By split: the scorer, the tokenizer, and the clips and references.
    signatures: dict[str, str] = field(default_factory=dict)
    #: By plug-in metric: `TERMS:VERSION`. One table has one version for the same terms.
    metric_versions: dict[str, str] = field(default_factory=dict)
    #: By stage, for a run that is done.
    records: dict[str, Record] = field(default_factory=dict)
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All that a report's tables need of a run, in a form that MLflow and `runs.csv` can carry."""

    state: RunState = "pending"
    run_dir: str = ""
    test: dict[str, float] = field(default_factory=dict)
    val: dict[str, float] = field(default_factory=dict)
    #: Why, for each metric that it lacks.
    unavailable: dict[str, str] = field(default_factory=dict)
    signature: str = ""
    val_signature: str = ""
    metric_versions: dict[str, str] = field(default_factory=dict, compare=False)
    device: str = ""
    precision: str = ""
    #: The identity of each stage and component behind it, and torch's version.
    code: dict[str, str] = field(default_factory=dict)
    #: The code whose edits were declared to change nothing (`--keep-results`).
    stale: list[str] = field(default_factory=list)
    cost: dict[str, float] = field(default_factory=dict)
    #: The training time of each run that it starts from, by that run's `run_dir`.
    parent_runs: dict[str, float] = field(default_factory=dict)
    failure: str = ""


def read_result(root: Path, run: Run, cancelled: bool = False) -> Result:
    """`cancelled` says so of its configuration. A finished run is done all the same."""
    train, _, score = steps = run.steps(root)
    records = {step.stage: record for step in steps if (record := step.record())}
    if len(records) == len(steps):
        scored = read_json(score.folder / SCORES)
        return Result(run.seed, "done", train.folder, records=records, **scored)
    failure = next(filter(None, (step.failure() for step in steps)), None)
    state: RunState = "cancelled" if cancelled else "failed" if failure else "pending"
    return Result(run.seed, state, train.folder, failure=failure)


def read_history(train: Step, work: bool = False) -> list[Epoch]:
    """An entry per finished epoch: of the result if there is one, else of the attempt under way.

    With `work`, of that attempt only.
    """
    done = not work and train.record()
    for folder in [train.folder] if done else [train.work] if work else [train.work, train.folder]:
        try:
            return list(read_json(folder / HISTORY))
        except (FileNotFoundError, ValueError):
            continue
    return []


def proxy_behind(root: Path, trained: Record) -> Record | None:
    """The marker of the proxy step that a training read, if it read one and that is still there."""
    key = trained.inputs.get("proxy")
    return Step.stored("proxy", root, key).record() if key else None


def outcome_of(root: Path, result: Result) -> Outcome:
    run_dir = result.folder.relative_to(root).as_posix()
    if result.state != "done":
        failure = " ".join((result.failure or "").split())[:1000]
        return Outcome(state=result.state, run_dir=run_dir, failure=failure)
    trained, scored = result.records["train"], result.records["score"]
    parents = _parent_runs(root, trained)
    plugins = {
        PLUGIN + path.removesuffix(".(source)"): source[:10]
        for path, source in trained.inputs["settings"].items()
        if path.endswith(".(source)")
    }
    return Outcome(
        state="done",
        run_dir=run_dir,
        test=result.scores["test"],
        val=result.scores.get("val", {}),
        unavailable={metric: " ".join(why.split()) for metric, why in result.unavailable.items()},
        signature=result.signatures["test"],
        val_signature=result.signatures.get("val", ""),
        metric_versions=result.metric_versions,
        device=trained.device,
        precision=str(trained.precision),
        code=plugins | {TORCH: trained.packages.get("torch", "unknown")},
        stale=sorted(scored.kept),
        cost=_cost(root, result) | ({"parent_seconds": sum(parents.values())} if parents else {}),
        parent_runs=parents,
    )


def _cost(root: Path, result: Result) -> dict[str, float]:
    trained, decoded = result.records["train"], result.records["decode"]
    history = read_json(result.folder / HISTORY)
    cost = {
        "trained_epochs": len(history),
        "chosen_epoch": trained.details["chosen_epoch"],
        "train_seconds": _train_seconds(history),
        "decode_seconds": decoded.seconds,
        "weights_bytes": trained.outputs[WEIGHTS]["bytes"],
    }
    details = trained.details | decoded.details
    cost |= {name: details[name] for name in COSTS if details.get(name)}
    if proxy := proxy_behind(root, trained):
        cost["stage1_seconds"] = proxy.seconds
    return cost


def _parent_runs(root: Path, trained: Record) -> dict[str, float]:
    """Empty if an ancestor is gone, or starts from a folder: a part would pass for the whole."""
    runs = {}
    while key := trained.inputs.get("parent"):
        parent = Step.stored("train", root, key)
        if (record := parent.record()) is None:
            return {}
        seconds = _train_seconds(read_json(parent.folder / HISTORY))
        runs[parent.folder.relative_to(root).as_posix()], trained = seconds, record
    return {} if "train.init" in trained.inputs["settings"] else runs


def _train_seconds(history: list[Epoch]) -> float:
    """A marker's own times would leave out the epochs before a stop."""
    return float(sum(epoch["seconds"] for epoch in history))
