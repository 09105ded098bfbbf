"""A configuration's run, and a run nested in it for each seed that has begun and its ensemble."""

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from aac.common.files import digest
from aac.config.self_critical import OBJECTIVE
from aac.config.settings import SELF_CRITICAL
from aac.store.ancestry import ParentTraining, corpus_of
from aac.store.cancellations import cancelled_in
from aac.store.layout import captions_file, per_clip_file
from aac.store.manifest import Configuration, Manifest, Run
from aac.store.results import Outcome, Result, outcome_of, read_history, read_result
from aac.tracking.encoding import FURTHER, OUTCOME, packed, valid_name
from aac.tracking.entries import FAMILY, IN_TABLE, PARENT, MirroredRun
from aac.tracking.experiment import Curve, MirroredExperiment, Point, agrees
from aac.tracking.run_names import RunNames
from aac.tracking.trainings import parameters, state_tags, status_of, training_tags

_PREFIXES = {"test": "test_", "val": "chosen_val_"}
# A digest of the run's scores. It is written after them, so it is absent if logging was cut off.
_RESULT = "aac.result"
# Every curve, set of scores and summary has one of these, so they reveal outdated values.
_SENTINELS = ("seconds", "chosen_epoch", "n")
_OF_FURTHER_TEST_SET = re.compile(r"test_on_[^/]+/")


def identity(manifest: Manifest, configuration: Configuration) -> str:
    parents = ([parent.data, parent.settings] for parent in configuration.parents)
    return digest([configuration.data or manifest.corpus_digest, configuration.settings, *parents])


@dataclass(frozen=True)
class _Section:
    """How a run names what it holds of one test set. Each is added without touching the others."""

    #: Empty for the configuration's own corpus.
    test_set: str

    @property
    def folder(self) -> str:
        """Of its artifacts."""
        return f"test_on_{valid_name(self.test_set)}" if self.test_set else ""

    def named(self, name: str) -> str:
        """A metric or a tag."""
        return f"{self.folder}/{name}" if self.test_set else name

    @property
    def stamp_tag(self) -> str:
        return f"{_RESULT}.{valid_name(self.test_set)}" if self.test_set else _RESULT

    def scores(self, result: Result) -> dict[str, float]:
        return {
            self.named(("" if self.test_set else _PREFIXES[split]) + valid_name(metric)): value
            for split, scores in result.scores.items()
            for metric, value in scores.items()
        }


@dataclass(frozen=True)
class _Values:
    """What a run is to hold of one test set."""

    section: _Section
    stamp: str
    points: Sequence[Point]
    files: Sequence[Path] = ()

    def are_in(self, entry: MirroredRun) -> bool:
        return entry.tags.get(self.section.stamp_tag, "") == self.stamp


@dataclass(frozen=True)
class _Scored:
    """One seed on one test set."""

    run: Run
    result: Result
    outcome: Outcome


@dataclass(frozen=True)
class _Seed:
    run: Run
    curve: Curve
    #: The configuration's own corpus comes first.
    scored: dict[_Section, _Scored]
    #: Whether it is no seed, and stands for all of them as one model. It has no curve then.
    is_ensemble: bool = False

    @property
    def states(self) -> set[str]:
        return {each.result.state for each in self.scored.values()}

    @property
    def has_started(self) -> bool:
        return bool(self.curve.points) or self.states != {"pending"}


_OWN = _Section("")


class RunFamily:
    """The constructor reads the run folders. `thorough` also restores missing artifacts."""

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        config: Configuration,
        parents: Mapping[str, ParentTraining],
        names: RunNames,
        running: bool,
        thorough: bool,
    ) -> None:
        self._root, self._name, self._running = root, config.name, running
        self._names = names
        self._key, self._thorough, self._parents = identity(manifest, config), thorough, parents
        # What a self-critical run leaves to its first stage tells it from other rows too.
        second = config.parents and config.settings.get(OBJECTIVE) == SELF_CRITICAL
        settings = (config.parents[-1].settings if second else {}) | config.settings
        self._params = parameters(settings, corpus_of(manifest, config), manifest.size)
        self._tags = {FAMILY: self._key, "config": self._name}
        labels = {_OWN: config.labels} | {_Section(name): own for name, own in config.tests.items()}
        self._tags |= {each.named("labels"): ", ".join(own) for each, own in labels.items()}
        self._sections, cancelled = list(labels), bool(cancelled_in(root, manifest, [config]))
        self._seeds = [self._read(run, cancelled) for run in config.runs]
        self._ensembles = [self._read(config.ensemble, False, True)] if config.ensemble else []

    def _read(self, run: Run, cancelled: bool, is_ensemble: bool = False) -> _Seed:
        scored = {}
        for section in self._sections:
            own = run.on(section.test_set) if section.test_set else run
            result = read_result(self._root, own, cancelled)
            scored[section] = _Scored(own, result, outcome_of(self._root, result))
        history = [] if is_ensemble else read_history(run.steps(self._root)[0])
        return _Seed(run, Curve(history), scored, is_ensemble)

    def mirror(self, experiment: MirroredExperiment, known: dict[str, MirroredRun]) -> None:
        """Update the family's runs in MLflow, and in `known`."""
        if self._key not in known and not any(seed.has_started for seed in self._seeds):
            return
        outer = self._mirror_configuration(experiment, known)
        for seed in (*self._seeds, *self._ensembles):
            if seed.has_started:
                self._mirror_seed(experiment, known, outer, seed)
            elif seed.run.score in known:
                experiment.delete(known.pop(seed.run.score))

    def _mirror_configuration(
        self, experiment: MirroredExperiment, known: dict[str, MirroredRun]
    ) -> MirroredRun:
        summaries = [self._summary(section) for section in self._sections]
        tags = _outdated_tags(known.get(self._key)) | self._tags | {IN_TABLE: "true"}
        name = self._names.of(self._name)
        entry = experiment.get_or_create(
            known, self._key, name, tags, lambda entry: _may_hold(entry, summaries)
        )
        state = self._state({state for seed in self._seeds for state in seed.states})
        tags |= _stamps(summaries) | state_tags(entry, state)
        status, points = status_of(state, self._running), _unlogged(entry, summaries)
        experiment.write(entry, name, status, tags, self._params, points)
        return entry

    def _summary(self, section: _Section) -> _Values:
        results = [seed.scored[section].result for seed in self._seeds]
        done = [section.scores(result) for result in results if result.state == "done"]
        if not done or (self._running and any(result.state == "pending" for result in results)):
            return _Values(section, "", ())
        summary = {section.named("n"): len(done)} | _means(done)
        return _Values(section, digest(summary), [Point(*item) for item in summary.items()])

    def _state(self, states: set[str]) -> str:
        if states == {"done"}:
            return "done"
        if "cancelled" in states:
            return "cancelled"
        waiting = self._running and "pending" in states
        return "failed" if "failed" in states and not waiting else "pending"

    def _mirror_seed(
        self,
        experiment: MirroredExperiment,
        known: dict[str, MirroredRun],
        outer: MirroredRun,
        seed: _Seed,
    ) -> None:
        run, curve, age = seed.run, seed.curve, seed.curve.seconds
        values = [self._values(section, seed) for section in seed.scored]

        def due(entry: MirroredRun, own: _Values) -> Sequence[Path]:
            if not own.files or not own.are_in(entry):
                return own.files
            folder = own.section.folder
            return experiment.missing_files(entry, own.files, folder) if self._thorough else []

        def continues(entry: MirroredRun) -> bool:
            return (
                curve.continues(entry)
                and _may_hold(entry, values, curve.points)
                and not (experiment.is_in_other_root(entry) and any(due(entry, v) for v in values))
            )

        name = self._names.of_seed(self._name, None if seed.is_ensemble else run.seed)
        tags = _outdated_tags(known.get(run.score)) | self._tags | {PARENT: outer.run_id}
        tags |= self._readable_tags(seed)
        entry = experiment.get_or_create(known, run.score, name, tags, continues, age)
        for own in values:
            experiment.attach(entry, due(entry, own), own.section.folder)
        points = curve.unlogged(entry) + _unlogged(entry, values)
        main, *further = seed.scored.values()
        tags |= packed(OUTCOME, asdict(main.outcome), entry.tags)
        if further:
            tags |= packed(FURTHER, {s.run.score: asdict(s.outcome) for s in further}, entry.tags)
        state = self._state(seed.states)
        tags |= curve.tags | _stamps(values) | state_tags(entry, state)
        # Without a seed, an ensemble is never counted as one more run of its configuration.
        kind = {"ensemble": "true"} if seed.is_ensemble else {"seed": str(run.seed)}
        params = self._params | kind
        experiment.write(entry, name, status_of(state, self._running), tags, params, points)

    def _values(self, section: _Section, seed: _Seed) -> _Values:
        scored, age = seed.scored[section], seed.curve.seconds
        result = scored.result
        if result.state != "done":
            return _Values(section, "", ())
        values = section.scores(result)
        if section == _OWN and not seed.is_ensemble:
            values["chosen_epoch"] = result.records["train"].details["chosen_epoch"]
        _, decode, score = scored.run.steps(self._root)
        files = [decode.folder / captions_file(split) for split in result.scores]
        files += [score.folder / per_clip_file(split) for split in result.scores]
        record = result.records["score"]
        points = [Point(name, value, 0, age) for name, value in values.items()]
        return _Values(section, digest([record.content, record.made_from]), points, files)

    def _readable_tags(self, seed: _Seed) -> dict[str, str]:
        own, run = seed.scored[_OWN].result, seed.run
        failures = (
            f"on {section.test_set}: {each.result.failure}"
            for section, each in seed.scored.items()
            if each.result.failure
        )
        parent = self._parents[run.parents[-1]] if run.parents else None
        trained, failure = own.records.get("train"), own.failure or next(failures, "")
        tags = training_tags(self._root, run.steps(self._root)[0], trained, failure, parent)
        if seed.is_ensemble:
            tags = {"failure": tags["failure"]}
        for section, each in seed.scored.items():
            result = each.result
            tags[section.named("signature")] = result.signatures.get("test", "")
            tags[section.named("stale")] = ", ".join(each.outcome.stale)
            for metric, why in result.unavailable.items():
                tags[section.named(f"unavailable.{valid_name(metric)}")] = why[:1000]
        return tags


def _may_hold(entry: MirroredRun, values: Sequence[_Values], curve: Sequence[Point] = ()) -> bool:
    """Whether the run has no value but these. Those of a test set that has left the plan count."""
    stamps = _stamps(values)
    logged = (tag for tag in entry.tags if tag.startswith(_RESULT))
    points = [*curve, *(point for own in values for point in own.points)]
    further = filter(_OF_FURTHER_TEST_SET.match, entry.latest)
    return all(entry.tags[tag] in ("", stamps.get(tag)) for tag in logged) and agrees(
        entry, points, (*_SENTINELS, *further)
    )


def _stamps(values: Iterable[_Values]) -> dict[str, str]:
    return {own.section.stamp_tag: own.stamp for own in values}


def _unlogged(entry: MirroredRun, values: Iterable[_Values]) -> list[Point]:
    return [point for own in values if not own.are_in(entry) for point in own.points]


def _outdated_tags(entry: MirroredRun | None) -> dict[str, str]:
    """Empty values for the tags whose names vary, which remove those that are not written again."""
    return {
        tag: ""
        for tag in (entry.tags if entry else ())
        if tag.startswith(("unavailable.", f"{FURTHER}.")) or _OF_FURTHER_TEST_SET.match(tag)
    }


def _means(seeds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Only of scores that every finished seed has, so that `n` is true of each."""
    summary = {}
    for name in [name for name in seeds[0] if all(name in scores for scores in seeds)]:
        values = [scores[name] for scores in seeds]
        summary[f"{name}_mean"] = statistics.fmean(values)
        if len(values) > 1:
            summary[f"{name}_std"] = statistics.stdev(values)
    return summary
