"""One MLflow experiment, reduced to the few operations that the mirror needs.

Each operation is safe to repeat after it was interrupted or its response was lost.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aac.common.errors import InputError
from aac.common.files import digest
from aac.store.results import Epoch
from aac.tracking import links
from aac.tracking.backend import Backend
from aac.tracking.encoding import LONGEST_PARAM, LONGEST_TAG, run_name, storable, valid_name
from aac.tracking.entries import (
    FORMAT,
    FORMAT_TAG,
    KEY,
    RUNNING,
    MirroredRun,
    by_key,
    check_format,
    search,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_NAME = "mlflow.runName"
_VERSION = {FORMAT_TAG: str(FORMAT)}
# Opens MLflow's page on the table of runs, where it would otherwise show traces.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
# What fits in one request. The client splits more, and would send tags ahead of points.
_MOST_POINTS, _MOST_TEXTS = 800, 100


class Point(NamedTuple):
    name: str
    value: float
    step: int = 0
    #: Since the run's start. MLflow ignores a repeated point only if its time is the same too.
    seconds: float = 0.0


def _storable_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {tag: storable(value, LONGEST_TAG) for tag, value in tags.items()}


class MirroredExperiment:
    """Valid only while the write lock is held."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name, self._connected = backend, name, backend.client()
        self._created: dict[str, str] = {}
        if backend.is_database:
            links.fix_links(backend, name)
        found = self._client().get_experiment_by_name(backend.experiment_name(name))
        #: Whether MLflow held nothing of the sweep.
        self.is_new = found is None
        self.tags: dict[str, str] = dict(found.tags) if found else _KIND | _VERSION
        if found is None:
            self.id = self._create_experiment()
            return
        check_format(found.tags, f"The experiment '{name}'")
        self.id = found.experiment_id
        if found.lifecycle_stage == "deleted":
            self._client().restore_experiment(self.id)
        self.set_tags(
            {tag: value for tag, value in (_KIND | _VERSION).items() if tag not in self.tags}
        )

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Write those of the experiment's own tags that differ, in order."""
        for tag, value in tags.items():
            if self.tags.get(tag, "") != value:
                self._client().set_experiment_tag(self.id, tag, value)
                self.tags[tag] = value

    def entries(self, condition: str = "") -> dict[str, MirroredRun]:
        """The runs of one family, or of all, by key. Duplicates are deleted."""
        chosen, duplicates = by_key(search(self._client, self.id, condition))
        for duplicate in duplicates:
            self.delete(duplicate)
        return chosen

    def running(self) -> list[MirroredRun]:
        return list(search(self._client, self.id, RUNNING))

    def create(self, key: str, name: str, tags: Mapping[str, str], age: float = 0.0) -> MirroredRun:
        """An empty run that began `age` seconds ago."""
        return self._create_run(key, name, _storable_tags(tags), age)

    def _create_run(self, key: str, name: str, tags: Mapping[str, str], age: float) -> MirroredRun:
        tags = {tag: value for tag, value in tags.items() if value and tag != _NAME}
        tags |= _VERSION | {KEY: key}
        started = int((time.time() - age) * 1000)
        run = self._client().create_run(self.id, started, tags, run_name(name))
        self._created[key] = run.info.run_id
        return MirroredRun.of(run)

    def replace(self, old: MirroredRun, tags: Mapping[str, str], age: float = 0.0) -> MirroredRun:
        """MLflow cannot unlog a value. The new run inherits the user's notes and tags."""
        kept = {tag: value for tag, value in old.tags.items() if not tag.startswith("aac.")}
        new = self._create_run(old.tags[KEY], old.name, kept | _storable_tags(tags), age)
        self.delete(old)
        return new

    def get_or_create(
        self,
        known: dict[str, MirroredRun],
        key: str,
        name: str,
        tags: Mapping[str, str],
        continues: Callable[[MirroredRun], bool],
        age: float = 0.0,
    ) -> MirroredRun:
        """The known run if it can be continued, or else an empty one. Updates `known`."""
        if key not in known:
            known[key] = self.create(key, name, tags, age)
        elif not continues(known[key]):
            known[key] = self.replace(known[key], tags, age)
        return known[key]

    def delete_duplicates(self) -> None:
        """Delete the empty runs left by retrying a `create` whose response was lost."""
        for entry in self.running() if self._created else []:
            if self._created.get(entry.tags[KEY], entry.run_id) != entry.run_id:
                self.delete(entry)

    def write(
        self,
        entry: MirroredRun,
        name: str,
        status: str,
        tags: Mapping[str, str],
        params: Mapping[str, str] | None = None,
        points: Sequence[Point] = (),
    ) -> None:
        """Write what differs, the tags after the points. An empty value means no tag."""
        from mlflow.entities import Metric, Param, RunTag

        name, tags = run_name(name), _storable_tags(tags)
        changed = {tag: value for tag, value in tags.items() if entry.tags.get(tag, "") != value}
        texts = [RunTag(tag, value) for tag, value in changed.items() if value]
        absent = [
            Param(key, storable(value, LONGEST_PARAM))
            for key, value in (params or {}).items()
            if key not in entry.params
        ]
        metrics = [
            Metric(point.name, point.value, entry.started + int(point.seconds * 1000), point.step)
            for point in points
        ]
        if len(metrics) > _MOST_POINTS or max(len(absent), len(texts)) > _MOST_TEXTS:
            self._client().log_batch(entry.run_id, metrics, absent)
            self._client().log_batch(entry.run_id, tags=texts)
        elif metrics or absent or texts:
            self._client().log_batch(entry.run_id, metrics, absent, texts)
        for tag in (tag for tag, value in changed.items() if not value):
            self._client().delete_tag(entry.run_id, tag)
        if name != entry.name or (status != entry.status and status == "RUNNING"):
            self._client().update_run(entry.run_id, status if status == "RUNNING" else None, name)
        if status not in (entry.status, "RUNNING"):
            self._client().set_terminated(entry.run_id, status)
        entry.name, entry.status, entry.tags = name, status, entry.tags | changed

    def is_in_other_root(self, entry: MirroredRun) -> bool:
        """Whether the run keeps its files in another root, and a new one would not."""
        return self._backend.is_database and bool(links.other_root(self._backend, entry.artifacts))

    def missing_files(
        self, entry: MirroredRun, files: Sequence[Path], folder: str = ""
    ) -> list[Path]:
        """The files that the run does not have in `folder`, or that were only partly uploaded."""
        listing = self._files_of(entry).list_artifacts(folder or None)
        held = {file.path.rpartition("/")[2]: file.file_size for file in listing}
        return [file for file in files if held.get(file.name) != file.stat().st_size]

    def attach(self, entry: MirroredRun, files: Sequence[Path], folder: str = "") -> None:
        for file in files:
            if other := links.other_root(self._backend, entry.artifacts, self._name):
                raise InputError(
                    f"The experiment '{self._name}' keeps its files in another root, {other}. If "
                    "the server reads this root's mlflow.db, run `aac sync` once without "
                    "MLFLOW_TRACKING_URI. Otherwise give the sweep another --name."
                )
            self._files_of(entry).log_artifact(str(file), folder or None)

    def delete(self, entry: MirroredRun) -> None:
        """MLflow keeps a deleted run, and its page can restore it."""
        if entry.status == "RUNNING":
            self._client().set_terminated(entry.run_id, "KILLED")
        self._client().delete_run(entry.run_id)

    def _client(self) -> "MlflowClient":
        self._backend.heartbeat()
        return self._connected

    def _files_of(self, entry: MirroredRun) -> "ArtifactRepository":
        """The client would fetch the run again, and remember its link even after a move."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
        from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

        self._backend.heartbeat()
        link = add_databricks_profile_info_to_artifact_uri(entry.artifacts, self._backend.uri)
        return get_artifact_repository(link, tracking_uri=self._backend.uri)

    def _create_experiment(self) -> str:
        from mlflow.exceptions import MlflowException

        location = links.location(self._backend, self._name)
        name = self._backend.experiment_name(self._name)
        if workspace := self._backend.workspace:
            workspace.make_folder()
        try:
            return self._client().create_experiment(name, location, _KIND | _VERSION)
        except MlflowException as error:
            if error.error_code == "RESOURCE_ALREADY_EXISTS" and (
                found := self._client().get_experiment_by_name(name)
            ):
                return found.experiment_id
            raise


class Curve:
    """Per-epoch values. Two tags, written after the values, record how many are logged."""

    def __init__(
        self, history: Sequence[Epoch], count_tag: str = "aac.epochs", digest_tag: str = "aac.curve"
    ) -> None:
        self._history, self._count_tag, self._digest_tag = history, count_tag, digest_tag
        self.tags = {count_tag: str(len(history)), digest_tag: digest(history)}
        ends = list(accumulate(epoch.get("seconds", 0) for epoch in history))
        self.seconds: float = ends[-1] if ends else 0.0
        self.points = [
            Point(valid_name(name), value, epoch["epoch"], end)
            for epoch, end in zip(history, ends, strict=True)
            for name, value in epoch.items()
            if name != "epoch"
        ]

    def continues(self, entry: MirroredRun) -> bool:
        """Whether the epochs that the run has logged are a prefix of this curve."""
        return entry.tags.get(self._digest_tag, digest([])) == digest(self._logged(entry))

    def unlogged(self, entry: MirroredRun) -> list[Point]:
        logged = {epoch["epoch"] for epoch in self._logged(entry)}
        return [point for point in self.points if point.step not in logged]

    def _logged(self, entry: MirroredRun) -> Sequence[Epoch]:
        return self._history[: int(entry.tags.get(self._count_tag, 0))]


def agrees(entry: MirroredRun, points: Sequence[Point], sentinels: Collection[str]) -> bool:
    """Whether the run's newest values are among `points`, recorded in its tags or not.

    `sentinels` are further metrics to check. They reveal values left from an earlier attempt.
    """
    names = {point.name for point in points}.union(sentinels)
    allowed = {(point.name, point.value) for point in points}
    return all(item in allowed for item in entry.latest.items() if item[0] in names)
