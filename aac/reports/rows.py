"""A sweep's results as the plain rows of every report, and reading them from runs or MLflow."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from aac.config.fields import show
from aac.metrics.names import DIVERSITY, METRICS
from aac.reports.sources.clips import clips_folder
from aac.reports.sources.columns import FACTS
from aac.store.layout import captions_file, per_clip_file
from aac.store.manifest import Manifest, Quoted, Run
from aac.store.results import Epoch, Outcome, outcome_of, read_history, read_result
from aac.store.study import Study
from aac.tracking.reader import MirroredSweep

HEADINGS = METRICS | DIVERSITY
#: The per-epoch values that are drawn. The whole loss would grow with λ.
CURVES = {"caption_loss": "training cross-entropy", "val_cider_d": "validation CIDEr-D"}


class Files(NamedTuple):
    """What only the run folders have, of the test split."""

    captions: Path
    per_clip: Path
    clips: Path | None


@dataclass(frozen=True, kw_only=True)
class RunRow(Outcome):
    """One configuration at one seed."""

    config: str
    seed: int
    #: As a user would type them. An axis that has no effect on the configuration is absent.
    axes: dict[str, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    #: The key of its score step, by which two sweeps are seen to share it.
    key: str = field(default="", compare=False)
    files: Files | None = field(default=None, compare=False)
    history: Callable[[], list[Epoch]] = field(default=list, compare=False)


@dataclass(frozen=True, kw_only=True)
class SweepRows:
    name: str
    #: One line on the corpus, the size and the fixed settings.
    setup: str = ""
    axes: list[str] = field(default_factory=list)
    baseline: str
    notes: list[str] = field(default_factory=list)
    rows: list[RunRow]
    extra_metrics: list[str] = field(default_factory=list)
    published: list[Quoted] = field(default_factory=list)
    known_corpus: str = ""
    #: Whether the rows are a search's finalists. `runs.csv` keeps this, but not the study.
    searched: bool = False
    study: Study | None = None

    @property
    def done(self) -> list[RunRow]:
        return [row for row in self.rows if row.state == "done"]

    @property
    def metrics(self) -> list[str]:
        """Those that were asked for, with or without a value, in the order of a paper's columns."""
        seen = {metric for row in self.rows for metric in (*row.test, *row.unavailable)}
        return [metric for metric in HEADINGS if metric in seen] + self.extra_metrics


def heading(metric: str) -> str:
    return HEADINGS.get(metric, metric)


def by_config(rows: Iterable[RunRow]) -> dict[str, list[RunRow]]:
    """Each configuration's rows, in the order in which the configurations first appear."""
    configs: dict[str, list[RunRow]] = {}
    for row in rows:
        configs.setdefault(row.config, []).append(row)
    return configs


def read_rows(root: Path, manifest: Manifest) -> SweepRows:
    clips = clips_folder(root, manifest.clips) if manifest.clips else None

    def fields(run: Run) -> dict[str, Any]:
        train, decode, score = run.steps(root)
        captions = decode.folder / captions_file("test")
        files = Files(captions, score.folder / per_clip_file("test"), clips)
        outcome = outcome_of(root, read_result(root, run))
        return vars(outcome) | {"files": files, "history": partial(read_history, train)}

    return _sweep(manifest, fields)


def mirrored_rows(sweep: MirroredSweep) -> SweepRows:
    def fields(run: Run) -> dict[str, Any]:
        unbegun = Outcome(run_dir=run.steps(Path())[0].folder.as_posix())
        history = partial(sweep.history, run.score, list(CURVES))
        return vars(sweep.outcomes.get(run.score, unbegun)) | {"history": history}

    return _sweep(sweep.manifest, fields)


def _sweep(manifest: Manifest, fields: Callable[[Run], Mapping[str, Any]]) -> SweepRows:
    rows = [
        RunRow(
            config=each.name,
            seed=run.seed,
            key=run.score,
            axes={axis: show(value) for axis, value in each.axes.items()},
            labels=each.labels,
            **fields(run),
        )
        for each in manifest.configurations
        for run in each.runs
    ]
    own = _own_columns(manifest.extra_metrics, taken={*FACTS, *manifest.axes})
    setup = [f"corpus {manifest.corpus}", f"size {manifest.size}"]
    setup += [f"{key}={show(value)}" for key, value in manifest.fixed.items()]
    return SweepRows(
        name=manifest.name,
        setup=", ".join(setup),
        axes=manifest.axes,
        baseline=manifest.baseline,
        notes=manifest.notes,
        rows=[_renamed(row, own) for row in rows] if own else rows,
        extra_metrics=list(own.values()),
        published=manifest.published,
        known_corpus=manifest.known_corpus,
        searched=manifest.searched,
        study=manifest.study,
    )


def _own_columns(metrics: Sequence[str], taken: Collection[str]) -> dict[str, str]:
    """A plug-in metric called `Precision` must not share a column with the number type."""
    return {name: f"{name}_metric" if name in taken else name for name in metrics}


def _renamed(row: RunRow, columns: Mapping[str, str]) -> RunRow:
    test, val = ({columns.get(m, m): v for m, v in split.items()} for split in (row.test, row.val))
    return replace(row, test=test, val=val)
