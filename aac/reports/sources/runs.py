"""A sweep's rows, from its run folders or from MLflow's copy of them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from aac.config.fields import show
from aac.reports.rows import CURVES, Files, RunRow, SweepRows
from aac.reports.sources.clips import clips_folder
from aac.reports.sources.columns import RESERVED
from aac.reports.sources.selection import drop_mixed_versions, map_scores
from aac.store.cancellations import cancelled_in
from aac.store.code_identity import FIRST_VERSION
from aac.store.layout import captions_file, per_clip_file
from aac.store.looks import with_looks
from aac.store.manifest import Configuration, Manifest, Run
from aac.store.results import (
    ALL_RELEASED,
    PLUGIN,
    TORCH,
    Outcome,
    outcome_of,
    read_history,
    read_result,
)
from aac.tracking.reader import MirroredSweep

_LOST = "it failed in an earlier plan, and leaving its seed out would keep only the survivors"


def read_blocks(root: Path, manifest: Manifest) -> list[SweepRows]:
    """The rows on each of the plan's test sets."""
    return [read_rows(root, block) for block in manifest.blocks]


def mirrored_blocks(sweep: MirroredSweep) -> list[SweepRows]:
    return [mirrored_rows(sweep._replace(manifest=block)) for block in sweep.manifest.blocks]


def read_rows(root: Path, manifest: Manifest) -> SweepRows:
    """The rows of one block, or of a plan with one test set."""
    clips, names = clips_folder(root, manifest.clips), cancelled_in(root, manifest)
    cancelled = {run.score for c in manifest.configurations if c.name in names for run in c.scored}

    def fields(run: Run) -> dict[str, Any]:
        train, decode, score = run.steps(root)
        captions = decode.folder / captions_file("test")
        files = Files(captions, score.folder / per_clip_file("test"), clips)
        outcome = outcome_of(root, read_result(root, run, run.score in cancelled))
        return vars(outcome) | {"files": files, "history": partial(read_history, train)}

    return _sweep(with_looks(root, manifest), fields)


def mirrored_rows(sweep: MirroredSweep) -> SweepRows:
    def fields(run: Run) -> dict[str, Any]:
        unbegun = Outcome(run_dir=run.steps(Path())[0].folder.as_posix())
        history = partial(sweep.history, run.score, list(CURVES))
        return vars(sweep.outcomes.get(run.score, unbegun)) | {"history": history}

    return _sweep(sweep.manifest, fields)


def _sweep(manifest: Manifest, fields: Callable[[Run], Mapping[str, Any]]) -> SweepRows:
    whole = manifest.whole or manifest
    rows, ensembles = [], []
    for each in manifest.configurations:
        axes = {axis: show(value) for axis, value in each.axes.items()}
        row = partial(RunRow, config=each.name, axes=axes, labels=each.labels)
        rows += [
            row(seed=run.seed, key=run.score, **_with_code(fields(run), each)) for run in each.runs
        ]
        if ensemble := each.ensemble:
            ensembles.append(row(seed=ensemble.seed, key=ensemble.score, **fields(ensemble)))
        for seed in manifest.lost_seeds.get(each.name, ()):
            key = f"{each.runs[0].score} {seed}"
            rows.append(row(seed=seed, key=key, state="failed", failure=_LOST))
    taken = RESERVED | set(manifest.axes)
    own = {name: f"{name}_metric" if name in taken else name for name in manifest.extra_metrics}
    every = [_renamed(row, own) if own else row for row in (*rows, *ensembles)]
    every = drop_mixed_versions(every, own.values())
    setup = [f"corpus {whole.corpus}", f"size {manifest.size}"]
    setup += [f"{key}={show(value)}" for key, value in manifest.fixed.items()]
    notes = list(manifest.notes)
    if manifest.dropped:
        notes.append(
            f"The corrections also count the rows that this sweep reported or cancelled earlier "
            f"against the same baseline and no longer has: {manifest.dropped}."
        )
    return SweepRows(
        name=whole.label,
        test_set=manifest.corpus,
        clips=manifest.clips,
        is_block=bool(whole.test_sets),
        other_corpus={
            each.name: each.corpus
            for each in manifest.configurations
            if each.corpus not in ("", manifest.corpus)
        },
        setup=", ".join(setup),
        axes=manifest.axes,
        baseline=manifest.baseline,
        notes=notes,
        rows=every[: len(rows)],
        ensembles=every[len(rows) :],
        extra_metrics=list(own.values()),
        published=manifest.published,
        known_corpus=manifest.known_corpus,
        searched=manifest.searched,
        # A search has chosen on the first corpus, so its trials are shown once, with that block.
        study=manifest.study if manifest.corpus == whole.blocks[0].corpus else None,
        plan=whole.plan,
        earlier_looks=manifest.earlier_looks,
        staging=manifest.staging,
        hidden=manifest.dropped,
        called={each.name: each.called for each in manifest.configurations if each.called},
        better={own[name]: better for name, better in manifest.better.items()},
    )


def _with_code(outcome: Mapping[str, Any], configuration: Configuration) -> Mapping[str, Any]:
    if outcome["state"] != "done":
        return outcome
    # MLflow's copy of a format 1 run has fingerprints of its stages too, which mean nothing now.
    own = {k: v for k, v in outcome["code"].items() if k == TORCH or k.startswith(PLUGIN)}
    code = (configuration.code or {ALL_RELEASED: FIRST_VERSION}) | own
    return {**outcome, "code": code, "stale": sorted({*outcome["stale"], *configuration.kept})}


def _renamed(row: RunRow, columns: Mapping[str, str]) -> RunRow:
    def rename(by_metric: dict[str, Any]) -> dict[str, Any]:
        return {columns.get(metric, metric): value for metric, value in by_metric.items()}

    unavailable, versions = rename(row.unavailable), rename(row.metric_versions)
    return replace(map_scores(row, rename), unavailable=unavailable, metric_versions=versions)
