"""One MLflow experiment, reduced to the few operations that the mirror needs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aac.tracking.backend import Backend

if TYPE_CHECKING:
    from mlflow import MlflowClient

#: The tag by which a run is found again. Runs without it are the user's own, and are left alone.
KEY = "aac.key"
#: The tag that a parent run and its children share.
FAMILY = "aac.family"


@dataclass
class Entry:
    """A run as MLflow holds it."""

    run_id: str
    name: str
    status: str
    tags: dict[str, str]


def search(client: "MlflowClient", experiment_id: str, condition: str = "") -> Iterator[Entry]:
    """The mirror's runs, newest first."""
    token = None
    while True:
        page = client.search_runs([experiment_id], condition, page_token=token)
        for run in page:
            if KEY in run.data.tags:
                yield Entry(run.info.run_id, run.info.run_name, run.info.status, run.data.tags)
        if not (token := page.token):
            return


class MirroredExperiment:
    def __init__(self, backend: Backend, name: str) -> None:
        self._client = client = backend.client()
        found = client.get_experiment_by_name(name)
        if found is None:
            self._id = client.create_experiment(name, backend.artifact_location(name))
            # Opens MLflow's page on the table of runs, where it would otherwise show traces.
            client.set_experiment_tag(self._id, "mlflow.experimentKind", "custom_model_development")
        else:
            self._id = found.experiment_id
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(self._id)

    def entries(self, families: Sequence[str] | None) -> dict[str, Entry]:
        """The runs of some families, or of all, by key."""
        filters = [""] if families is None else [f"tags.`{FAMILY}` = '{f}'" for f in families]
        entries: dict[str, Entry] = {}
        for condition in filters:
            for entry in search(self._client, self._id, condition):
                # An older twin was left by a replacement or a restore.
                if entries.setdefault(entry.tags[KEY], entry) is not entry:
                    self.delete(entry)
        return entries

    def create(self, key: str, tags: Mapping[str, str], params: Mapping[str, str]) -> Entry:
        from mlflow.entities import Param

        tags = {FAMILY: tags[FAMILY], KEY: key}
        info = self._client.create_run(self._id, tags=tags).info
        self._client.log_batch(info.run_id, params=[Param(*item) for item in params.items()])
        return Entry(info.run_id, info.run_name, info.status, dict(tags))

    def log(self, entry: Entry, points: Sequence[tuple[str, float, int]]) -> None:
        """Log (name, value, step) points."""
        from mlflow.entities import Metric

        if points:
            now = int(time.time() * 1000)
            metrics = [Metric(name, value, now, step) for name, value, step in points]
            self._client.log_batch(entry.run_id, metrics=metrics)

    def attach(self, entry: Entry, file: Path) -> None:
        self._client.log_artifact(entry.run_id, str(file))

    def update(self, entry: Entry, name: str, status: str, tags: Mapping[str, str]) -> None:
        """Write only what differs. An empty value means no tag."""
        from mlflow.entities import RunTag

        changed = {key: value for key, value in tags.items() if entry.tags.get(key, "") != value}
        if written := [RunTag(key, value) for key, value in changed.items() if value]:
            self._client.log_batch(entry.run_id, tags=written)
        for key in (key for key, value in changed.items() if not value):
            self._client.delete_tag(entry.run_id, key)
        if name != entry.name or (status != entry.status and status == "RUNNING"):
            self._client.update_run(entry.run_id, status, name)
        if status not in (entry.status, "RUNNING"):
            self._client.set_terminated(entry.run_id, status)
        entry.name, entry.status, entry.tags = name, status, entry.tags | changed

    def delete(self, entry: Entry) -> None:
        """MLflow keeps a deleted run, and its page can restore it."""
        self._client.delete_run(entry.run_id)
