"""A sweep's results as plain rows: all that a report is made from."""

from dataclasses import dataclass
from pathlib import Path

from aac.config.fields import Value, show
from aac.metrics.score import METRICS
from aac.store.manifest import Configuration, Manifest
from aac.store.results import Result, read_result


@dataclass(frozen=True)
class RunRow:
    """One configuration at one seed."""

    config: str
    axes: dict[str, Value]
    seed: int
    state: str
    run_dir: str
    test: dict[str, float]
    val: dict[str, float]
    signature: str
    labels: list[str]
    device: str
    precision: str
    #: The stages whose source has changed since they made this result.
    stale: list[str]
    #: Why, for each metric that it lacks.
    unavailable: dict[str, str]
    failure: str


@dataclass(frozen=True)
class SweepRows:
    name: str
    #: One line on the corpus, the size and the fixed settings.
    setup: str
    axes: list[str]
    baseline: str
    notes: list[str]
    rows: list[RunRow]
    extra_metrics: tuple[str, ...] = ()

    @property
    def metrics(self) -> dict[str, str]:
        """Each metric's heading, by its column."""
        return METRICS | {name: name for name in self.extra_metrics}


def read_rows(root: Path, manifest: Manifest) -> SweepRows:
    rows = [
        _row(root, configuration, read_result(root, run))
        for configuration in manifest.configurations
        for run in configuration.runs
    ]
    setup = [f"corpus {manifest.corpus}", f"size {manifest.size}"]
    setup += [f"{key}={show(value)}" for key, value in manifest.fixed.items()]
    return SweepRows(
        manifest.name,
        ", ".join(setup),
        manifest.axes,
        manifest.baseline,
        manifest.notes,
        rows,
        tuple(manifest.extra_metrics),
    )


def _row(root: Path, configuration: Configuration, result: Result) -> RunRow:
    trained = result.records.get("train")
    return RunRow(
        config=configuration.name,
        axes=configuration.axes,
        seed=result.seed,
        state=result.state,
        run_dir=result.folder.relative_to(root).as_posix(),
        test=result.scores.get("test", {}),
        val=result.scores.get("val", {}),
        signature=result.signatures.get("test", ""),
        labels=configuration.labels,
        device=trained.device if trained else "",
        precision=str(trained.precision) if trained else "",
        stale=sorted({stage for record in result.records.values() for stage in record.stale}),
        unavailable=result.unavailable,
        failure=result.failure or "",
    )
