"""From a run's captions to its corpus and per-clip scores."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from aac.common.files import read_by_clip, read_json, write_csv, write_json
from aac.config.experiment import Experiment, components_of, options_of
from aac.config.registry import MetricSpec, StageSpec
from aac.data.corpus import Split
from aac.data.vocabulary import spelled_out
from aac.metrics.fense import fense_parts
from aac.metrics.fense_models import find_fense
from aac.metrics.meteor import Meteor
from aac.metrics.names import ENGLISH, SPECS, USUAL, with_their_inputs
from aac.metrics.sbert import SentenceModel, similarity_by
from aac.metrics.score import Outside, Score
from aac.metrics.scorer import ScoreSet, lacking_here, scorer_for
from aac.metrics.signature import UNVERIFIED, fields_of, sign, tokenizer_name
from aac.metrics.spice import Spice
from aac.stages.base import Context, Job, Outputs
from aac.stages.decode import DecodeJob
from aac.stages.keys import RunPlanner
from aac.stages.plugin_scores import metrics_of, plugin_score, read_captions
from aac.store.layout import SCORES, parses_folder, per_clip_file
from aac.store.steps import Claim

#: For each clip of a decoded split: its caption and its scores, here and in MLflow's copy.
_BYTES_PER_CLIP = 600


@StageSpec(name="score", order=60, noun="scores", runs_on="driver", inside="decode")
@dataclass(frozen=True)
class ScoreJob(Job):
    decoding: DecodeJob

    @classmethod
    def plan(cls, run: RunPlanner) -> Iterator[Self]:
        named = components_of(run.experiment, MetricSpec)
        settings = run.settings_of("score", *(each.name for each in named))
        uses = [SPECS[name] for name in sorted(_wanted(run.experiment))]
        for job in run.jobs["decode"]:
            splits = (job.evaluation.val, job.evaluation.test)
            references = [split.caption_digest for split in splits if split]
            yield cls(
                run.step("score", [job], uses, references=references, **settings), (job,), job
            )

    @property
    def experiment(self) -> Experiment:
        return self.decoding.training.experiment

    def lacking(self) -> dict[str, str]:
        """The metrics that it wants and this machine cannot compute, and why."""
        wanted, sbert = _wanted(self.experiment), self.decoding.training.sources.sbert
        lacks = lacking_here() if "meteor" in wanted else {}
        if "spider" in lacks and "spider_fl" in wanted:
            lacks["spider_fl"] = lacks["spider"]
        if "fer" in wanted:
            lacks |= find_fense().lacking(wanted)
        return lacks | ({"sbert_sim": sbert} if isinstance(sbert, str) else {})

    def computable(self) -> set[str]:
        """The built-in metrics that it would have on this machine."""
        return _wanted(self.experiment).difference(self.lacking())

    def is_due(self) -> bool:
        """Scoring is also due if a dependency was missing then and is available now."""
        if (record := self.step.record()) is None:
            return True
        lacked = set(record.details["lacked"])
        lacks = set(self.lacking()) if lacked else set()
        return not lacked <= (lacks | {"tokenizer"} if "meteor" in lacks else lacks)

    def compute(self, claim: Claim, context: Context) -> Outputs:
        root = self.decoding.training.step.folder.parents[2]
        with closing(Meteor()) as meteor, closing(Spice(parses_folder(root))) as spice:
            return _score(self, claim, {"meteor": meteor, "spice": spice, **context.scorers})

    def disk_bytes(self, measure: bool) -> int:
        return sum(len(job.split.clips) for job in self.decoding.splits) * _BYTES_PER_CLIP


def _wanted(experiment: Experiment) -> set[str]:
    named = (each.name for each in components_of(experiment, MetricSpec) if not each.cls)
    wanted = with_their_inputs(named).union(USUAL)
    return wanted.difference(ENGLISH) if experiment.train.characters else wanted


def _score(job: ScoreJob, claim: Claim, outside: dict[str, Outside]) -> Outputs:
    experiment, wanted = job.experiment, _wanted(job.experiment)
    summary: dict[str, Any] = {"scores": {}, "unavailable": {}, "signatures": {}}
    sbert, signed, models = job.decoding.training.sources.sbert, None, {}
    if isinstance(sbert, SentenceModel):
        outside["sbert_sim"], signed = similarity_by(sbert), sbert.signed
    elif sbert:
        summary["unavailable"]["sbert_sim"] = sbert
        wanted.remove("sbert_sim")
    if "fer" in wanted:
        outside |= fense_parts(fense := find_fense())
        models = fense.signed(wanted) | _earlier_models(job)
    files, exact, characters = [SCORES], True, experiment.train.characters
    options = {m.name: options_of(experiment, m) for m in components_of(experiment, MetricSpec)}
    plugged = {own.column: plugin_score(job, own, {}) for own in metrics_of(job)}
    for split in (source.split for source in job.decoding.splits):
        scorer = scorer_for(tuple(split.captions), spelled_out if characters else None)
        scores = scorer(read_captions(job, split), outside, wanted, _earlier(job, split), options)
        for column, own in plugged.items():
            if split.name in own.scores:
                scores.metrics[column] = own.scores[split.name]
        summary["scores"][split.name] = {name: s.corpus for name, s in scores.metrics.items()}
        summary["unavailable"] |= scores.unavailable
        summary["signatures"][split.name] = sign(
            tokenizer_name(scores.exact_tokens, characters),
            {clip.name: clip.captions for clip in split.clips},
            split.audio_digest,
            signed,
            models,
        )
        exact &= scores.exact_tokens
        files.append(per_clip_file(split.name))
        _write_per_clip(claim.draft / files[-1], [clip.name for clip in split.clips], scores)
    lacked = [*summary["unavailable"], *([] if exact else ["tokenizer"])]
    for column, own in plugged.items():
        summary.setdefault("metric_versions", {})[column] = own.version
        if own.failure:
            summary["unavailable"][column] = own.failure
            job.step.note(own.traceback)
    write_json(claim.draft / SCORES, summary)
    return Outputs(files, {"details": {"lacked": lacked}})


def _write_per_clip(path: Path, names: Sequence[str], scores: ScoreSet) -> None:
    columns = scores.per_clip
    write_csv(path, ["file_name", *columns], zip(names, *columns.values(), strict=True))


def _stored(job: ScoreJob) -> Any:
    """The scores of an earlier, partial attempt, which this machine may be unable to compute."""
    return job.step.record() and read_json(job.step.folder / SCORES)


def _earlier_models(job: ScoreJob) -> dict[str, str]:
    """The models behind the earlier scores, which stay in the signature with those scores."""
    test = job.decoding.evaluation.test.name
    fields = fields_of(stored["signatures"][test]) if (stored := _stored(job)) else {}
    return {name: fields[name] for name in ("detector", "fense") if name in fields}


def _earlier(job: ScoreJob, split: Split) -> ScoreSet | None:
    if not (stored := _stored(job)):
        return None
    rows = read_by_clip(job.step.folder / per_clip_file(split.name)).values()
    metrics = {
        name: Score(corpus, [float(row[name]) for row in rows if name in row])
        for name, corpus in stored["scores"][split.name].items()
    }
    return ScoreSet(UNVERIFIED not in stored["signatures"][split.name], metrics)
