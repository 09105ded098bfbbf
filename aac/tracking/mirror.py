"""Make an MLflow experiment say what a sweep's run folders say.

Each call compares the two and writes the difference, so it can be repeated at any time, by any
process, without duplicates.
"""

import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from aac.config.experiment import key_of
from aac.config.fields import show
from aac.store.files import digest
from aac.store.layout import captions_file, per_clip_file
from aac.store.manifest import Configuration, Manifest, Run
from aac.store.results import Epoch, Result, outcome_of, read_history, read_result
from aac.tracking.backend import Backend
from aac.tracking.experiment import FAMILY, Entry, MirroredExperiment
from aac.tracking.packing import OUTCOME, packed
from aac.tracking.report_run import REPORT, mirror_report

_PARENT = "mlflow.parentRunId"
_EARLIER = " (earlier plan)"
_SCORE_PREFIXES = {"test": "test", "val": "chosen_val"}


def mirror(
    root: Path, manifest: Manifest, only: Collection[str] | None = None, running: bool = False
) -> None:
    """Mirror the configurations named in `only`, or all.

    Unless the sweep is `running`, what is unfinished is marked as stopped.
    """
    backend = Backend(root)
    chosen = [c for c in manifest.configurations if only is None or c.name in only]
    with backend.turn():
        experiment = MirroredExperiment(backend, manifest.name)
        known = experiment.entries(
            None if only is None else [REPORT, *(_identity(manifest, c) for c in chosen)]
        )
        mirror_report(experiment, known.pop(REPORT, None), root, manifest, attach=not running)
        for configuration in chosen:
            _Family(experiment, known, root, manifest, configuration, running).mirror()
        if only is None:
            _mark_earlier(experiment, known, manifest)


def _identity(manifest: Manifest, configuration: Configuration) -> str:
    return digest([manifest.corpus_digest, configuration.settings])


def _mark_earlier(
    experiment: MirroredExperiment, known: Mapping[str, Entry], manifest: Manifest
) -> None:
    """Runs that the sweep no longer holds stay, under a name that cannot pass for a current one."""
    current = {_identity(manifest, c) for c in manifest.configurations}
    current |= {run.score for c in manifest.configurations for run in c.runs}
    for key, entry in known.items():
        if key not in current:
            status = "KILLED" if entry.status == "RUNNING" else entry.status
            parent = known.get(entry.tags[FAMILY], entry)
            tags = {} if parent is entry else {_PARENT: parent.run_id}
            experiment.update(entry, entry.name.removesuffix(_EARLIER) + _EARLIER, status, tags)


class _Family:
    """A configuration's parent run, and a child run for each seed that has begun."""

    def __init__(
        self,
        experiment: MirroredExperiment,
        known: dict[str, Entry],
        root: Path,
        manifest: Manifest,
        configuration: Configuration,
        running: bool,
    ) -> None:
        self._experiment, self._known, self._root = experiment, known, root
        self._configuration, self._running = configuration, running
        self._key = _identity(manifest, configuration)
        self._params = {key_of(path): show(v) for path, v in configuration.settings.items()}
        self._params |= {"corpus": manifest.corpus, "size": manifest.size}
        self._tags = {FAMILY: self._key, "labels": ", ".join(configuration.labels)}

    def mirror(self) -> None:
        runs = self._configuration.runs
        results = [read_result(self._root, run) for run in runs]
        histories = [read_history(run.steps(self._root)[0]) for run in runs]
        begun = [bool(h) or r.state != "pending" for h, r in zip(histories, results, strict=True)]
        if not any(begun) and self._key not in self._known:
            return
        parent = self._mirror_parent(results)
        for run, result, history, has_begun in zip(runs, results, histories, begun, strict=True):
            if has_begun:
                self._mirror_child(parent, run, result, history)
            elif run.score in self._known:
                self._experiment.delete(self._known.pop(run.score))

    def _mirror_parent(self, results: Sequence[Result]) -> Entry:
        states = {result.state for result in results}
        waiting = self._running and "pending" in states
        summary = {} if waiting else _summary(results)
        stamp = digest(summary) if summary else ""
        entry = self._entry(self._key, keep=lambda tags: tags.get("aac.result", "") in ("", stamp))
        if entry.tags.get("aac.result", "") != stamp:
            self._experiment.log(entry, [(name, value, 0) for name, value in summary.items()])
        worst = "pending" if waiting or "failed" not in states else "failed"
        status = self._status("done" if states == {"done"} else worst)
        tags = {"aac.result": stamp, "config": self._configuration.name}
        self._experiment.update(entry, self._configuration.name, status, self._tags | tags)
        return entry

    def _mirror_child(self, parent: Entry, run: Run, result: Result, history: list[Epoch]) -> None:
        scored = result.records.get("score")
        stamp = digest([scored.content, scored.made_from]) if scored else ""

        def continues(tags: Mapping[str, str]) -> bool:
            logged = history[: int(tags.get("aac.epochs", 0))]
            same_curve = tags.get("aac.curve", digest([])) == digest(logged)
            return same_curve and tags.get("aac.result", "") in ("", stamp)

        entry = self._entry(run.score, continues, seed=str(run.seed))
        points = [
            (name, value, epoch["epoch"])
            for epoch in history[int(entry.tags.get("aac.epochs", 0)) :]
            for name, value in epoch.items()
            if name != "epoch"
        ]
        tags = {
            _PARENT: parent.run_id,
            "aac.epochs": str(len(history)),
            "aac.curve": digest(history),
            "aac.result": stamp,
            "config": self._configuration.name,
            "run_dir": result.folder.relative_to(self._root).as_posix(),
            "failure": (result.failure or "")[:1000],
        }
        tags |= packed(OUTCOME, asdict(outcome_of(self._root, result)), entry.tags)
        if scored:
            trained = result.records["train"]
            tags |= {"device": trained.device, "precision": str(trained.precision)}
            tags |= {
                "signature": result.signatures["test"],
                "stale": ", ".join(sorted(scored.stale)),
            }
            tags |= {f"unavailable.{name}": why for name, why in result.unavailable.items()}
        if scored and entry.tags.get("aac.result") != stamp:
            points += [(name, value, 0) for name, value in _scores(result).items()]
            points.append(("chosen_epoch", trained.details["chosen_epoch"], 0))
            _, decode, score = run.steps(self._root)
            for split in result.scores:
                self._experiment.attach(entry, decode.folder / captions_file(split))
                self._experiment.attach(entry, score.folder / per_clip_file(split))
        self._experiment.log(entry, points)
        name = f"{self._configuration.name} seed {run.seed}"
        self._experiment.update(entry, name, self._status(result.state), self._tags | tags)

    def _entry(self, key: str, keep: Callable[[Mapping[str, str]], bool], **params: str) -> Entry:
        """The run for `key`. MLflow cannot unlog a value, so one that is outdated is replaced."""
        if key in self._known and not keep(self._known[key].tags):
            self._experiment.delete(self._known.pop(key))
        if key not in self._known:
            self._known[key] = self._experiment.create(key, self._tags, self._params | params)
        return self._known[key]

    def _status(self, state: str) -> str:
        unfinished = "RUNNING" if self._running else "KILLED"
        return {"done": "FINISHED", "failed": "FAILED"}.get(state, unfinished)


def _scores(result: Result) -> dict[str, float]:
    return {
        f"{_SCORE_PREFIXES[split]}_{metric}": value
        for split, scores in result.scores.items()
        for metric, value in scores.items()
    }


def _summary(results: Sequence[Result]) -> dict[str, float]:
    done = [_scores(result) for result in results if result.state == "done"]
    summary: dict[str, float] = {"n": len(done)} if done else {}
    # Only scores that every finished seed has, so that `n` is true of each.
    for name in [name for name in (done or [{}])[0] if all(name in scores for scores in done)]:
        values = [scores[name] for scores in done]
        summary[f"{name}_mean"] = statistics.fmean(values)
        if len(values) > 1:
            summary[f"{name}_std"] = statistics.stdev(values)
    return summary
