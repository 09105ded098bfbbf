"""Read sweeps back from MLflow alone, with no run folder and no artifact. Nothing is written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aac.common.errors import InputError, suggest
from aac.store.manifest import Manifest, manifest_from
from aac.store.results import Epoch, Outcome
from aac.tracking import databricks, sql_server
from aac.tracking.backend import Backend
from aac.tracking.encoding import FURTHER, OUTCOME, PLAN, unpacked
from aac.tracking.entries import MirroredRun, all_pages, by_key, check_format, of_family, search
from aac.tracking.health import address_fault
from aac.tracking.mirror import REPORT

if TYPE_CHECKING:
    from mlflow.entities import Experiment

_SYNC = "`aac sync`, run where the run folders are, brings MLflow up to date"


class MirroredSweep(NamedTuple):
    manifest: Manifest
    #: By score key, for each run that has started, on each of its test sets.
    outcomes: dict[str, Outcome]
    #: Takes a run's score key and the names of per-epoch values, and fetches those values.
    history: Callable[[str, Sequence[str]], list[Epoch]]


def outcomes_in(manifest: Manifest, tags: Mapping[str, Mapping[str, str]]) -> dict[str, Outcome]:
    """`MirroredSweep.outcomes`, from the tags of the sweep's runs by their keys."""
    outcomes = {}
    for run in (run for each in manifest.configurations for run in each.scored):
        # A run without the tag is one that the mirror has only just created.
        if f"{OUTCOME}.0000" in (own := tags.get(run.score, {})):
            outcomes[run.score] = Outcome(**unpacked(OUTCOME, own))
            further = unpacked(FURTHER, own) if f"{FURTHER}.0000" in own else {}
            outcomes |= {key: Outcome(**fields) for key, fields in further.items()}
    return outcomes


class MirrorReader:
    def __init__(self, uri: str) -> None:
        self._backend = Backend(Path(), uri)
        self._where = self._backend.where
        # MLflow would take a mistyped path for a new store, and create it.
        if fault := address_fault(self._backend):
            raise InputError(f"--tracking-uri: {fault}.")
        with self._explained():
            if self._backend.is_sql_server:
                self._check_tables()
            self._client = self._backend.client()

    def sweeps(self, names: Sequence[str]) -> list[MirroredSweep]:
        """The named sweeps, or all. Experiments that no sweep made are passed over."""
        with self._explained():
            found = {
                name: each
                for each in sorted(self._experiments(), key=lambda each: each.name)
                if (name := self._backend.sweep_name(each.name))
                and self._client.search_runs([each.experiment_id], of_family(REPORT), max_results=1)
            }
            where = self._where
            if workspace := self._backend.workspace:
                where += (
                    f" (in {workspace.folder}; {databricks.FOLDER_VARIABLE} names another folder)"
                )
            if not found:
                raise InputError(f"{where} holds no sweep. {_SYNC}.")
            for name in names:
                if name not in found:
                    raise InputError(f"{where} has no sweep '{name}'. {suggest(name, found)}")
            return [self._sweep(name, found[name]) for name in dict.fromkeys(names or found)]

    def _history(self, runs: dict[str, MirroredRun], key: str, names: Sequence[str]) -> list[Epoch]:
        epochs: dict[int, Epoch] = {}
        with self._explained():
            for name in names if key in runs else ():
                for point in self._client.get_metric_history(runs[key].run_id, name):
                    epochs.setdefault(point.step, {"epoch": point.step})[name] = point.value
        return [epochs[step] for step in sorted(epochs)]

    def _check_tables(self) -> None:
        """A client would create MLflow's tables in a database that was named by mistake."""
        self._backend.load()
        with sql_server.connect(self._backend.uri) as connection:
            if not sql_server.has_mlflow_tables(connection):
                raise InputError(
                    f"{self._where} has none of MLflow's tables. Check the database's name. "
                    f"{_SYNC}."
                )

    def _experiments(self) -> Iterator["Experiment"]:
        workspace = self._backend.workspace
        condition = workspace.experiment_filter() if workspace else None
        return all_pages(partial(self._client.search_experiments, filter_string=condition))

    def _sweep(self, name: str, experiment: "Experiment") -> MirroredSweep:
        check_format(experiment.tags, f"The experiment '{name}'")
        entries, _ = by_key(search(lambda: self._client, experiment.experiment_id))
        try:
            manifest = manifest_from(unpacked(PLAN, entries[REPORT].tags), Path(name))
            outcomes = outcomes_in(manifest, {key: entry.tags for key, entry in entries.items()})
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._where} has only part of {name} ({error}). If the sweep is running, try "
                f"again; otherwise {_SYNC}."
            ) from error
        for run in (run for each in manifest.configurations for run in each.scored):
            if run.score in entries:
                entries |= {run.on(test_set).score: entries[run.score] for test_set in run.tests}
        return MirroredSweep(manifest, outcomes, partial(self._history, entries))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # MLflow passes on its stores' errors, which share no type
            trouble = self._backend.explain(error, "cannot be read")
            remedy = self._backend.what_to_check("--tracking-uri")
            raise InputError(f"{trouble}. {remedy}.") from None
