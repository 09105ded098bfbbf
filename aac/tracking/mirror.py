"""Make an MLflow experiment say what a sweep's run folders say.

Each call compares the two and writes the difference, so it can be cut off anywhere and repeated by
any process, without duplicates.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aac.config.errors import InputError, listed
from aac.store.layout import runs_folder
from aac.store.manifest import Configuration, Manifest, earlier_manifest
from aac.tracking.backend import Backend, Unreachable
from aac.tracking.entries import FAMILY, PARENT, RUNNING, Entry, of_family, search
from aac.tracking.experiment import MirroredExperiment
from aac.tracking.family import Family, identity
from aac.tracking.patience import Recalled
from aac.tracking.presence import at_work
from aac.tracking.report_run import REPORT, mirror_report

_EARLIER = " (earlier plan)"


class Incomplete(InputError):
    """Some configurations could not be mirrored. The others were."""


def mirror(
    root: Path, manifest: Manifest, only: Collection[str] | None = None, running: bool = False
) -> None:
    """Mirror the configurations named in `only`, or all, and restore any files that they lack.

    Unless the sweep is `running` or has a driver at work, what is unfinished is marked as stopped.
    """
    Mirror(Backend(root), manifest).update(only, running, thorough=True)


def stored_sweeps(root: Path) -> list[str]:
    return sorted(path.stem for path in (runs_folder(root) / "sweeps").glob("*.json"))


class Mirror:
    def __init__(self, backend: Backend, manifest: Manifest) -> None:
        self._backend, self._root, self._manifest = backend, backend.root, manifest
        self._faults: list[str] = []

    def update(self, only: Collection[str] | None, running: bool, thorough: bool = False) -> None:
        """Unless `running`, whatever MLflow shows as running is updated too.

        `thorough` also attaches the report, and looks for files that have gone from MLflow.
        """
        self._faults = []
        with _opened(self._backend, self._manifest.name) as experiment:
            # Another driver may have another plan, so runs outside this one are not ours to judge.
            shared = at_work(self._root, self._manifest.name, others_only=running)
            if only is None or experiment.is_new:
                known = experiment.entries()
                mirror_report(
                    experiment, known.pop(REPORT, None), self._root, self._manifest, thorough
                )
                for each in self._manifest.configurations:
                    self._family(experiment, known, each, running or shared, thorough)
                if not shared:
                    self._mark_earlier(experiment, known)
            else:
                for each in (c for c in self._manifest.configurations if c.name in only):
                    known = experiment.entries(of_family(identity(self._manifest, each)))
                    self._family(experiment, known, each, running or shared, thorough)
                if not (running or shared):
                    self._stop_the_rest(experiment)
        if self._faults:
            raise Incomplete(f"Left out: {listed(self._faults, 3)}")

    def attach_report(self) -> None:
        with _opened(self._backend, self._manifest.name) as experiment:
            entry = experiment.entries(of_family(REPORT)).get(REPORT)
            mirror_report(experiment, entry, self._root, self._manifest, attach=True)

    def _family(
        self,
        experiment: MirroredExperiment,
        known: dict[str, Entry],
        configuration: Configuration,
        running: bool,
        thorough: bool = False,
    ) -> None:
        from mlflow.exceptions import MlflowException

        self._backend.beat()
        try:
            family = Family(self._root, self._manifest, configuration, running)
        except (OSError, ValueError, KeyError, TypeError) as error:
            fault = f"a run folder cannot be read: {type(error).__name__}: {error}"
        else:
            try:
                family.mirror(experiment, known, thorough)
                return
            except MlflowException as error:
                if error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                fault = f"MLflow refuses it: {error}"
        self._faults.append(f"{configuration.name} ({' '.join(fault.split())})")
        if not running:
            key = identity(self._manifest, configuration)
            _stop(experiment, [entry for entry in known.values() if entry.tags[FAMILY] == key])

    def _stop_the_rest(self, experiment: MirroredExperiment) -> None:
        families = {entry.tags[FAMILY] for entry in experiment.running()}
        planned = self._manifest.configurations if families else []
        current = {identity(self._manifest, each): each for each in planned}
        for family in families:
            known = experiment.entries(of_family(family))
            if family == REPORT:
                mirror_report(
                    experiment, known.pop(REPORT, None), self._root, self._manifest, False
                )
            elif family in current:
                self._family(experiment, known, current[family], running=False)
            self._mark_earlier(experiment, known, current)

    def _mark_earlier(
        self,
        experiment: MirroredExperiment,
        known: Mapping[str, Entry],
        families: Collection[str] | None = None,
    ) -> None:
        """Runs that the sweep no longer holds stay, under a name that cannot pass for current."""
        planned = self._manifest.configurations
        current = set(families or (identity(self._manifest, each) for each in planned))
        current |= {run.score for each in planned for run in each.runs}
        for key, entry in known.items():
            if key not in current:
                status = "KILLED" if entry.status == "RUNNING" else entry.status
                parent = known.get(entry.tags[FAMILY], entry)
                tags = {} if parent is entry else {PARENT: parent.run_id}
                experiment.write(entry, entry.name.removesuffix(_EARLIER) + _EARLIER, status, tags)


def stop_abandoned(backend: Backend, sweep: str) -> None:
    """Mend the runs that a killed driver left running, even if the sweep's plan cannot be read."""
    with backend.turn():
        client = backend.client()
        found = client.get_experiment_by_name(sweep)
        if found is None or found.lifecycle_stage == "deleted" or at_work(backend.root, sweep):
            return
        if not any(search(lambda: client, found.experiment_id, RUNNING)):
            return
    manifest = None
    with suppress(InputError):
        manifest = earlier_manifest(backend.root, sweep)
    if manifest:
        Mirror(backend, manifest).update((), running=False)
        return
    with _opened(backend, sweep) as experiment:
        _stop(experiment, [] if at_work(backend.root, sweep) else experiment.running())


def _stop(experiment: MirroredExperiment, entries: Collection[Entry]) -> None:
    for entry in entries:
        if entry.status == "RUNNING":
            experiment.write(entry, entry.name, "KILLED", {})


@contextmanager
def _opened(backend: Backend, sweep: str) -> Iterator[MirroredExperiment]:
    with ExitStack() as stack:
        try:
            stack.enter_context(backend.turn())
            experiment = MirroredExperiment(backend, sweep)
        except (InputError, Recalled):
            raise
        except Exception as error:  # MLflow passes on its stores' errors, which share no type
            raise Unreachable(error) from None
        yield experiment
        experiment.drop_echoes()
