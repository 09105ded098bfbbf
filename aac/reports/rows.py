"""A sweep's runs, and the results table from which every report reads its scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aac.metrics.names import BETTER, DIVERSITY, METRICS
from aac.store.manifest import Quoted
from aac.store.results import Epoch, Outcome
from aac.store.staging import Staging
from aac.store.study import Study

if TYPE_CHECKING:
    import pandas as pd

RESULT_COLUMNS = ["config", "seed", "evaluation_set", "metric", "value"]
HEADINGS = METRICS | DIVERSITY
#: What the scores of each split are called. Of those in a results file, the first is reported.
SPLITS = {"test": "Test", "eval": "Evaluation", "val": "Validation"}
SPLITS |= {"dev": "Development", "train": "Training"}
#: The per-epoch values that are drawn. The total loss is not, because it grows with λ.
CURVES = {
    "caption_loss": "training cross-entropy",
    "reward": "training reward",
    "val_loss": "validation cross-entropy",
    "val_cider_d": "validation CIDEr-D",
}


class Files(NamedTuple):
    """A run's files on the test split. Only the run folders have them."""

    captions: Path
    per_clip: Path
    clips: Path


@dataclass(frozen=True, kw_only=True)
class RunRow(Outcome):
    """One configuration at one seed. Read its scores from `SweepRows.results`."""

    config: str
    seed: int
    #: As a user would type them. An axis that has no effect on the configuration is absent.
    axes: dict[str, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    #: A results file's scores on splits that are neither validation nor test, by split and metric.
    other_tests: dict[str, dict[str, float]] = field(default_factory=dict)
    #: The key of its score step, which shows whether two sweeps share the run.
    key: str = field(default="", compare=False)
    files: Files | None = field(default=None, compare=False)
    history: Callable[[], list[Epoch]] = field(default=list, compare=False)


@dataclass(frozen=True, kw_only=True)
class SweepRows:
    """The runs that are scored on one test set. A report has one such block for each."""

    name: str
    #: The name of the test set's corpus, if the source has it.
    test_set: str = ""
    #: The key of its clips, which shows whether two sweeps have the same test set.
    clips: str = field(default="", compare=False)
    #: Whether the source has other test sets too, so that every table must name this one.
    is_block: bool = False
    #: The configurations that are scored here through `test_on`, each with its own corpus.
    other_corpus: dict[str, str] = field(default_factory=dict)
    #: One line on the corpus, the size and the fixed settings.
    setup: str = ""
    axes: list[str] = field(default_factory=list)
    baseline: str
    notes: list[str] = field(default_factory=list)
    rows: list[RunRow]
    #: The split whose scores are reported. Only a results file can lack a test split.
    split: str = "test"
    extra_metrics: list[str] = field(default_factory=list)
    published: list[Quoted] = field(default_factory=list)
    known_corpus: str = ""
    #: Whether the rows are a search's finalists. `runs.csv` keeps this, but not the study.
    searched: bool = False
    study: Study | None = None
    #: The id of the plan behind the rows, or a digest of a results file's path.
    plan: str = field(default="", compare=False)
    #: The other sets of seeds at which these configurations were reported before.
    earlier_looks: list[list[int]] = field(default_factory=list)
    #: Set if seeds were added in stages, which every test must then allow for.
    staging: Staging | None = None
    #: How many configurations a filter or a later plan has left out. The corrections count them.
    hidden: int = 0
    #: By metric, what the test references score against each other, if that was asked for.
    human: dict[str, float] = field(default_factory=dict)
    #: For some configurations, all their seeds as one model. No statistic reads these.
    ensembles: list[RunRow] = field(default_factory=list)
    #: By configuration, the labels that the user has given it, as they were written.
    called: dict[str, list[str]] = field(default_factory=dict)
    #: `higher` or `lower`, for the plug-in metrics that say which scores are better.
    better: dict[str, str] = field(default_factory=dict)
    #: If the user has chosen the rows to show: those, in order. Every test still covers them all.
    shown: list[str | Quoted] = field(default_factory=list)
    #: The configurations that the user wants compared with the baseline clip by clip.
    compared: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        """What a message calls it."""
        return f"{self.name} on {self.test_set}" if self.is_block else self.name

    def sense(self, metric: str) -> int:
        """1 where a higher score is better, −1 where a lower one is, and 0 where none is known."""
        return {"higher": 1, "lower": -1}.get(BETTER.get(metric) or self.better.get(metric, ""), 0)

    @property
    def done(self) -> list[RunRow]:
        return [row for row in self.rows if row.state == "done"]

    @cached_property
    def results(self) -> "pd.DataFrame":
        """The results table: one row for each score that exists, with `RESULT_COLUMNS`."""
        import pandas as pd  # planning imports this module, and must start quickly

        records = [
            (row.config, row.seed, evaluation_set, metric, value)
            for row in self.rows
            for evaluation_set, scores in [
                ("val", row.val),
                ("test", row.test),
                *row.other_tests.items(),
            ]
            for metric, value in scores.items()
        ]
        return pd.DataFrame(records, columns=RESULT_COLUMNS).astype({"value": float})

    def scores(self, evaluation_set: str) -> "pd.DataFrame":
        """One set's results with a row per run, in the order of `rows`, and a column per metric."""
        chosen = self.results[self.results["evaluation_set"] == evaluation_set]
        wide = chosen.pivot(index=["config", "seed"], columns="metric", values="value")
        return wide.reindex([(row.config, row.seed) for row in self.rows])

    @cached_property
    def reported_scores(self) -> "pd.DataFrame":
        return self.scores(self.split)

    def has_score(self, evaluation_set: str | None = None) -> "pd.DataFrame":
        """For each finished run and each metric, whether there is a score."""
        scores = self.scores(evaluation_set) if evaluation_set else self.reported_scores
        return scores.loc[[row.state == "done" for row in self.rows]].notna()

    @property
    def metrics(self) -> list[str]:
        """The metrics that were requested, with or without a value, in a paper's column order."""
        seen = {*self.reported_scores, *(metric for row in self.rows for metric in row.unavailable)}
        return [metric for metric in HEADINGS if metric in seen] + self.extra_metrics


def heading(metric: str) -> str:
    return HEADINGS.get(metric, metric)


def by_config(rows: Iterable[RunRow]) -> dict[str, list[RunRow]]:
    """Each configuration's rows, in the order in which the configurations first appear."""
    configs: dict[str, list[RunRow]] = {}
    for row in rows:
        configs.setdefault(row.config, []).append(row)
    return configs
