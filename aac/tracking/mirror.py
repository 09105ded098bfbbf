"""Synchronise an MLflow experiment with a sweep's run folders.

Each call compares the two and writes the difference, so it can be cut off anywhere and repeated by
any process, without duplicates.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aac.common.errors import InputError, listed
from aac.common.files import digest, file_digest
from aac.store.ancestry import parents_in
from aac.store.drivers import is_training
from aac.store.looks import with_looks
from aac.store.manifest import Manifest, stored_manifest
from aac.store.report_index import ReportIndex, folder_showing, read_index, report_names
from aac.store.study import load_study
from aac.tracking.backend import Backend, Unreachable
from aac.tracking.encoding import PLAN, packed
from aac.tracking.entries import FAMILY, IN_TABLE, PARENT, RUNNING, MirroredRun, of_family, search
from aac.tracking.experiment import MirroredExperiment
from aac.tracking.family import RunFamily, identity
from aac.tracking.overview import mirror_overview, page_line
from aac.tracking.parent_runs import ParentRun
from aac.tracking.run_names import RunNames
from aac.tracking.search_runs import SEARCH, SearchRun, TrialRun
from aac.tracking.timeouts import WorkCancelled

_EARLIER = " (earlier plan)"
#: The run's name, key and family.
REPORT = "report"
# Which report the run's files are of. It is written before them.
_ATTACHED = "aac.attached"
# A large grid's ttest.csv takes a gigabyte, and can be made again from runs.csv.
_LARGEST_FILE = 50 * 2**20
_KINDS = (".html", ".md", ".tex", ".csv", ".pdf")


class Incomplete(InputError):
    """Some configurations or trials could not be mirrored. The others were."""


class RunGroup(NamedTuple):
    """The MLflow runs of one configuration, one parent, one search, or one of its trials."""

    name: str
    family: str
    #: The keys of the runs that are nested in it.
    children: Sequence[str]
    #: Reads the run folders.
    read: Callable[[], RunFamily | ParentRun | SearchRun | TrialRun]


class Mirror:
    def __init__(self, backend: Backend, manifest: Manifest) -> None:
        self._backend, self._root, self._manifest = backend, backend.root, manifest
        self._faults: list[str] = []
        self._names = RunNames(manifest)

    def update(self, only: Collection[str] | None, running: bool, thorough: bool = False) -> None:
        """Unless `running`, whatever MLflow shows as running is updated too.

        `thorough` also attaches the report, and looks for files that have gone from MLflow.
        """
        self._faults = []
        with _opened(self._backend, self._manifest.name) as experiment:
            # Another driver may have another plan, so leave the runs outside this one alone.
            shared = is_training(self._root, self._manifest.name, others_only=running)
            manifest, live = self._as_stored(), running or shared
            if only is None or experiment.is_new:
                known = experiment.entries()
                groups = list(self._groups(manifest, None, live, thorough))
                mirror_report(experiment, known.pop(REPORT, None), self._root, manifest, thorough)
                for group in groups:
                    self._write(experiment, known, group, live)
                if not shared:
                    _mark_earlier(experiment, known, _keys_of(groups))
                    mirror_overview(experiment, manifest, _shown(self._root, manifest))
            else:
                for group in self._groups(manifest, only, live, thorough):
                    known = experiment.entries(of_family(group.family))
                    self._write(experiment, known, group, live)
                if not live:
                    self._stop_the_rest(experiment, manifest)
        if self._faults:
            raise Incomplete(f"Left out: {listed(self._faults, 3)}")

    def attach_report(self) -> str:
        """Returns the line that links to the sweep in MLflow's page."""
        with _opened(self._backend, self._manifest.name) as experiment:
            entry = experiment.entries(of_family(REPORT)).get(REPORT)
            mirror_report(experiment, entry, self._root, self._manifest, attach=True)
            mirror_overview(experiment, self._manifest, _shown(self._root, self._manifest))
            return page_line(self._backend, experiment.id)

    def _as_stored(self) -> Manifest:
        """A driver changes its study from another thread, and only what it has stored counts."""
        if not self._manifest.searched:
            return self._manifest
        return replace(self._manifest, study=load_study(self._root, self._manifest.name))

    def _groups(
        self, manifest: Manifest, only: Collection[str] | None, running: bool, thorough: bool
    ) -> Iterator[RunGroup]:
        def wanted(name: str) -> bool:
            return only is None or name in only

        parents = parents_in(manifest)
        for key, parent in parents.items():
            if any(map(wanted, parent.needed_by)):
                training = partial(ParentRun, self._root, manifest, key, parents, running)
                yield RunGroup(parent.label, key, (), training)
        if manifest.study:
            outer = SearchRun(manifest, manifest.study, running)
            if wanted(SEARCH):
                yield RunGroup(SEARCH, outer.key, (), lambda: outer)
            for trial in (trial for trial in manifest.study.trials if wanted(trial.label)):
                read = partial(TrialRun, self._root, outer, trial, parents)
                yield RunGroup(trial.label, outer.key_of(trial), (), read)
        for each in (each for each in manifest.configurations if wanted(each.name)):
            terms = manifest, each, parents, self._names, running, thorough
            family = partial(RunFamily, self._root, *terms)
            children = [run.score for run in each.scored]
            yield RunGroup(each.name, identity(manifest, each), children, family)

    def _write(
        self,
        experiment: MirroredExperiment,
        known: dict[str, MirroredRun],
        group: RunGroup,
        running: bool,
    ) -> None:
        from mlflow.exceptions import MlflowException

        self._backend.heartbeat()
        try:
            runs = group.read()
        except (OSError, ValueError, KeyError, TypeError) as error:
            fault = f"a run folder cannot be read: {type(error).__name__}: {error}"
        else:
            try:
                runs.mirror(experiment, known)
                return
            except MlflowException as error:
                if error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                fault = f"MLflow refuses it: {error}"
        self._faults.append(f"{group.name} ({' '.join(fault.split())})")
        if not running:
            _stop(experiment, [run for run in known.values() if run.tags[FAMILY] == group.family])

    def _stop_the_rest(self, experiment: MirroredExperiment, manifest: Manifest) -> None:
        families = {entry.tags[FAMILY] for entry in experiment.running()}
        groups = [*self._groups(manifest, None, running=False, thorough=False)] if families else []
        by_family, current = {group.family: group for group in groups}, _keys_of(groups)
        for family in families:
            known = experiment.entries(of_family(family))
            if family == REPORT:
                mirror_report(experiment, known.pop(REPORT, None), self._root, manifest, False)
            elif family in by_family:
                self._write(experiment, known, by_family[family], running=False)
            _mark_earlier(experiment, known, current)


def _shown(root: Path, manifest: Manifest) -> ReportIndex:
    folder = folder_showing(root, manifest.name, manifest.plan)
    return read_index(folder) if folder else ReportIndex()


def _keys_of(groups: Sequence[RunGroup]) -> set[str]:
    return {key for group in groups for key in (group.family, *group.children)}


def _mark_earlier(
    experiment: MirroredExperiment, known: Mapping[str, MirroredRun], current: Collection[str]
) -> None:
    """Runs that the sweep no longer holds stay, under a name that marks them as earlier."""
    for key, entry in known.items():
        if key not in current:
            status = "KILLED" if entry.status == "RUNNING" else entry.status
            parent = known.get(entry.tags[FAMILY], entry)
            tags = {IN_TABLE: ""} | ({} if parent is entry else {PARENT: parent.run_id})
            experiment.write(entry, entry.name.removesuffix(_EARLIER) + _EARLIER, status, tags)


def stop_abandoned(backend: Backend, sweep: str) -> None:
    """Stop the runs that a killed driver left running, even if the sweep's plan cannot be read."""
    with backend.write_lock():
        client = backend.client()
        found = client.get_experiment_by_name(backend.experiment_name(sweep))
        if found is None or found.lifecycle_stage == "deleted" or is_training(backend.root, sweep):
            return
        if not any(search(lambda: client, found.experiment_id, RUNNING)):
            return
    manifest = None
    with suppress(InputError):
        manifest = stored_manifest(backend.root, sweep)
    if manifest:
        Mirror(backend, manifest).update((), running=False)
        return
    with _opened(backend, sweep) as experiment:
        _stop(experiment, [] if is_training(backend.root, sweep) else experiment.running())


def _stop(experiment: MirroredExperiment, entries: Collection[MirroredRun]) -> None:
    for entry in entries:
        if entry.status == "RUNNING":
            experiment.write(entry, entry.name, "KILLED", {})


@contextmanager
def _opened(backend: Backend, sweep: str) -> Iterator[MirroredExperiment]:
    with ExitStack() as stack:
        try:
            stack.enter_context(backend.write_lock())
            experiment = MirroredExperiment(backend, sweep)
        except (InputError, WorkCancelled):
            raise
        except Exception as error:  # MLflow passes on its stores' errors, which share no type
            raise Unreachable(error) from None
        yield experiment
        experiment.delete_duplicates()


def mirror_report(
    experiment: MirroredExperiment,
    entry: MirroredRun | None,
    root: Path,
    manifest: Manifest,
    attach: bool,
) -> None:
    """With `attach`, the run's files become those of the plan's report, if it has one."""
    folder = folder_showing(root, manifest.name, manifest.plan) if attach else None
    files = _report_files(folder) if folder else {}
    stamp = digest({file.name: file_digest(file) for own in files.values() for file in own})
    tags = {FAMILY: REPORT}
    if entry is None:
        entry = experiment.create(REPORT, REPORT, tags)
    elif files and (
        # Not every artifact store can delete, and an old figure must not look like a current one.
        entry.tags.get(_ATTACHED, stamp) != stamp
        or (
            experiment.is_in_other_root(entry)
            and any(experiment.missing_files(entry, own, place) for place, own in files.items())
        )
    ):
        entry = experiment.replace(entry, tags)
    tags |= packed(PLAN, _without_settings(with_looks(root, manifest)).as_json(), entry.tags)
    experiment.write(entry, REPORT, "FINISHED", tags | ({_ATTACHED: stamp} if files else {}))
    for place, own in files.items():
        experiment.attach(entry, experiment.missing_files(entry, own, place), place)


def _without_settings(plan: Manifest) -> Manifest:
    """Those of its configurations and parents are the parameters of their runs already."""
    rows = [
        replace(each, settings={}, parents=[replace(p, settings={}) for p in each.parents])
        for each in plan.configurations
    ]
    if study := plan.study:
        trials = [replace(t, parents={name: {} for name in t.parents}) for t in study.trials]
        study = replace(study, trials=trials)
    return replace(plan, configurations=rows, study=study)


def _report_files(folder: Path) -> dict[str, list[Path]]:
    """By subfolder. What the user keeps beside a report is not sent to a server."""
    written, files = read_index(folder).files, dict[str, list[Path]]()
    for name in report_names(folder):
        file, place = folder / name, name.rpartition("/")[0]
        ours = file.suffix in _KINDS and not place if written is None else name in written
        if ours and file.is_file() and file.stat().st_size <= _LARGEST_FILE:
            files.setdefault(place, []).append(file)
    return files
