"""Read sweeps back from MLflow alone, with no run folder and no artifact. Nothing is written."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from aac.config.errors import InputError, suggest
from aac.store.manifest import Manifest, manifest_from
from aac.store.results import Epoch, Outcome
from aac.tracking.backend import Backend
from aac.tracking.experiment import FAMILY, KEY, Entry, search
from aac.tracking.packing import OUTCOME, PLAN, unpacked
from aac.tracking.report_run import REPORT

_SYNC = "`aac sync`, run where the run folders are, brings MLflow up to date"


class MirrorReader:
    def __init__(self, uri: str) -> None:
        self._backend = Backend(Path(), uri)
        self._where = self._backend.masked(f"MLflow at {uri}")
        _check_address(uri, self._backend.masked(uri))
        with self._explained():
            self._client = self._backend.client()

    def sweeps(self, names: Sequence[str]) -> list["MirroredSweep"]:
        """The named sweeps, or all. Experiments that no sweep made are passed over."""
        with self._explained():
            found = {
                name: experiment_id
                for name, experiment_id in sorted(self._experiments())
                if any(search(self._client, experiment_id, f"tags.`{FAMILY}` = '{REPORT}'"))
            }
            if not found:
                raise InputError(f"{self._where} holds no sweep. {_SYNC}.")
            for name in names:
                if name not in found:
                    raise InputError(f"{self._where} has no sweep '{name}'. {suggest(name, found)}")
            return [self._sweep(name, found[name]) for name in dict.fromkeys(names or found)]

    def history(self, entry: Entry, names: Sequence[str]) -> list[Epoch]:
        epochs: dict[int, Epoch] = {}
        with self._explained():
            for name in names:
                for point in self._client.get_metric_history(entry.run_id, name):
                    epochs.setdefault(point.step, {"epoch": point.step})[name] = point.value
        return [epochs[step] for step in sorted(epochs)]

    def _experiments(self) -> Iterator[tuple[str, str]]:
        token = None
        while True:
            page = self._client.search_experiments(page_token=token)
            yield from ((each.name, each.experiment_id) for each in page)
            if not (token := page.token):
                return

    def _sweep(self, name: str, experiment_id: str) -> "MirroredSweep":
        entries: dict[str, Entry] = {}
        for entry in search(self._client, experiment_id):
            entries.setdefault(entry.tags[KEY], entry)
        try:
            manifest = manifest_from(unpacked(PLAN, entries[REPORT].tags), Path(name))
            keys = [run.score for each in manifest.configurations for run in each.runs]
            # A run without the tag is one that the mirror has only just created.
            begun = [
                key for key in keys if key in entries and f"{OUTCOME}.0000" in entries[key].tags
            ]
            outcomes = {key: Outcome(**unpacked(OUTCOME, entries[key].tags)) for key in begun}
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._where} has only part of {name} ({error}). If the sweep is running, try "
                f"again; otherwise {_SYNC}."
            ) from error
        return MirroredSweep(self, manifest, outcomes, entries)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # MLflow passes on its stores' errors, which share no type
            trouble = self._backend.explain(error, "cannot be read")
            raise InputError(
                f"{trouble}. Check --tracking-uri, and that the server is up."
            ) from None


class MirroredSweep:
    def __init__(
        self,
        reader: MirrorReader,
        manifest: Manifest,
        outcomes: dict[str, Outcome],
        entries: dict[str, Entry],
    ) -> None:
        self.manifest = manifest
        #: By score key, for each run that has begun.
        self.outcomes = outcomes
        self._reader, self._entries = reader, entries

    def history(self, key: str, names: Sequence[str]) -> list[Epoch]:
        """The named per-epoch values of the run with this score key."""
        return self._reader.history(self._entries[key], names) if key in self._entries else []


def _check_address(uri: str, shown: str) -> None:
    """MLflow would take a mistyped path for a new store, and create it."""
    example = "as in sqlite:///mlflow.db or http://127.0.0.1:5000"
    if uri.startswith("file:") or ("://" not in uri and uri != "databricks"):
        raise InputError(
            f"--tracking-uri '{shown}' names no database or server. Write it {example}."
        )
    if not uri.startswith("sqlite:"):
        return
    path = Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).resolve()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.execute("SELECT 1 FROM experiments")
    except sqlite3.Error as error:
        raise InputError(
            f"--tracking-uri {shown}: {path} is not an MLflow database ({error}). Check the path; "
            "an absolute one has four slashes, as in sqlite:////data/mlflow.db."
        ) from error
