"""Choosing the epoch by a metric that needs Java or a model, or by a plug-in metric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from aac.common.errors import InputError
from aac.config.experiment import options_of, selecting_metric
from aac.config.registry import only_with
from aac.metrics.fense import fense_parts
from aac.metrics.fense_models import find_fense
from aac.metrics.meteor import Meteor
from aac.metrics.names import with_their_inputs
from aac.metrics.plugin_server import score_with
from aac.metrics.sbert import SentenceModel, similarity_by
from aac.metrics.score import Candidates, Outside
from aac.metrics.scorer import lacking_here
from aac.metrics.spice import Spice
from aac.store.layout import parses_folder
from aac.store.plugin_inputs import check_inputs

if TYPE_CHECKING:
    from aac.stages.train import TrainJob


def check_criteria(trainings: Iterable[TrainJob]) -> None:
    """Refuse runs whose epoch is chosen by a metric that this machine cannot compute."""
    distinct = {
        (job.experiment.train.select_by, job.sources.sbert): job for job in trainings if job.val
    }
    for job in distinct.values():
        _check_criterion(job)


def _check_criterion(job: TrainJob) -> None:
    metric = selecting_metric(job.experiment)
    if metric is None or metric.cls:
        return
    wanted = with_their_inputs([metric.name])
    lacks: dict[str, str] = {}
    if wanted & {"meteor", "spice"}:
        lacks |= lacking_here()
    if "fer" in wanted:
        lacks |= find_fense().lacking(wanted)
    if isinstance(job.sources.sbert, str):
        lacks["sbert_sim"] = job.sources.sbert
    if why := next((why for name, why in lacks.items() if name in wanted), None):
        raise InputError(
            f"train.select_by={job.experiment.train.select_by} needs {metric.heading} after each "
            f"epoch, but this machine cannot compute it: {why}. Fix that on every machine that "
            "trains, or select the best epoch by another score, such as val_loss."
        )


@only_with("train.select_by")
class CriterionScorer:
    """It runs in the trial's process. Java starts at its first use, and stays until `close`."""

    def __init__(self, job: TrainJob, references: Sequence[Sequence[str]]) -> None:
        _check_criterion(job)  # a node may lack what the driver has
        metric = selecting_metric(job.experiment)
        assert metric is not None
        self._metric, self._options = metric, options_of(job.experiment, metric)
        self._keyed, self._references = job.step.inputs["settings"], references
        root = job.step.folder.parents[2]
        self._java = {"meteor": Meteor(), "spice": Spice(parses_folder(root))}
        #: For `Candidates`.
        self.outside: dict[str, Outside] = {**self._java}
        if isinstance(job.sources.sbert, SentenceModel):
            self.outside["sbert_sim"] = similarity_by(job.sources.sbert)
        if "detector" in metric.models:
            self.outside |= fense_parts(find_fense())

    def __call__(self, candidates: Candidates) -> float:
        metric, options = self._metric, self._options
        if not metric.cls:
            return candidates.score(metric.name, **options).corpus
        check_inputs(metric, options, self._keyed)
        return score_with(metric.cls(**options), candidates.raw, self._references).corpus

    def close(self) -> None:
        for each in self._java.values():
            each.close()
