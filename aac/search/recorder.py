"""Keep a running search's study stored, on the screen, and mirrored to MLflow and Optuna."""

import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileSymlinkLock
from optuna.trial import FrozenTrial, TrialState

from aac.common.errors import InputError
from aac.common.shared_disk import exists
from aac.execution.display import Display
from aac.reports.layout.search import objective
from aac.search.eta import progress, seconds_left
from aac.search.sampler import optuna_trial
from aac.store.lease import Lease, Lost
from aac.store.manifest import Manifest
from aac.store.silence import Silence, doubt
from aac.store.study import SearchTrial, Study, journal_file
from aac.tracking.follower import Follower

_STATUS_EVERY, _LINE_LASTS = 30.0, 1.0
_STATES = {
    "pending": TrialState.RUNNING,
    "paused": TrialState.RUNNING,
    "stopped": TrialState.PRUNED,
    "finished": TrialState.COMPLETE,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}
# A lock is held for one line, so one that is this old was left by a killed process.
_STALE_LOCK = 5


class Recorder:
    """A searcher's callback."""

    def __init__(
        self,
        study: Study,
        root: Path,
        manifest: Manifest,
        lease: Lease,
        at_once: int,
        in_process: bool = False,
    ) -> None:
        self._study, self._root, self._name = study, root, manifest.name
        self._lease, self._at_once = lease, at_once
        self._display = Display(self._status, shared=in_process)
        self._journal = Journal(root, manifest.name)
        self._mirror = Follower(root, manifest, warn=self.say, start=not in_process)
        self._told = time.monotonic()
        self._running: Sequence[Silence] = ()
        self._line = -_LINE_LASTS, ""

    def save(self) -> None:
        self._confirm()
        self._study.save(self._root, self._name)
        self._journal.mirror(self._study)

    def save_change(self, trial: SearchTrial | None) -> None:
        self._confirm()
        self._study.save_change(self._root, self._name, trial)
        if trial:
            self._journal.mirror_trial(self._study, trial)

    def _confirm(self) -> None:
        try:
            self._lease.confirm()
        except Lost:
            raise InputError(
                f"Another process has taken over {self._name}, because this one did not respond "
                "for too long. `aac status` shows the search's progress."
            ) from None

    def trial_moved(self, trial: SearchTrial, reused: bool) -> None:
        if trial.failure:
            outcome = (
                f"{'diverged' if trial.diverged else 'FAILED'}: {trial.failure.splitlines()[0]}"
            )
        else:
            outcome = f"epoch {len(trial.scores)}/{trial.rungs[-1]}, {objective(self._study)} "
            outcome += f"{trial.scores[-1]:.3f}" + " (from the store)" * reused
        self.say(f"  trial {trial.number}  {trial.name}  {outcome}")
        self._mirror.changed([trial.label])

    def epoch_ended(self, trial: SearchTrial) -> None:
        self._mirror.changed([trial.label])
        if self._display.live:
            self._display.redraw()
        elif time.monotonic() - self._told >= _STATUS_EVERY:
            self._told = time.monotonic()
            self.say(self._status())

    def show(self, running: Sequence[Silence]) -> None:
        self._running = running
        self._display.show(running)

    def say(self, line: str) -> None:
        self._display.say(line)

    def close(self) -> None:
        self._display.close()
        self._mirror.close()

    def _status(self) -> str:
        """It reads the whole study, so a terminal that is redrawn often gets the same line."""
        if (now := time.monotonic()) >= self._line[0] + _LINE_LASTS:
            left = seconds_left(self._root, self._study, self._at_once)
            line = doubt(left, self._running) or progress(self._root, self._study, self._at_once)
            self._line = now, line
        return self._line[1]


class Journal:
    """Optuna's file, for optuna-dashboard. It only grows, so an open dashboard can follow it."""

    def __init__(self, root: Path, name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._path, self._name = journal_file(root, name), name
        try:
            self._storage = self._open()
        except (ValueError, KeyError, TypeError, AssertionError):
            self._path.unlink()
            self._storage = self._open()

    def _open(self) -> JournalStorage:
        content = self._path.read_bytes() if exists(self._path) else b""
        if content and not content.endswith(b"\n"):  # a kill cut its last line
            with self._path.open("r+b") as file:
                file.truncate(content.rfind(b"\n") + 1)
        lock = JournalFileSymlinkLock(str(self._path), grace_period=_STALE_LOCK)
        return JournalStorage(JournalFileBackend(str(self._path), lock))

    def mirror(self, study: Study) -> None:
        known = self._study(study).get_trials(deepcopy=False)
        pairs = zip(known, study.trials, strict=False)
        if len(known) > len(study.trials) or not all(_leads_to(k, t, study) for k, t in pairs):
            # Optuna cannot reopen a trial, as a larger budget may.
            optuna.delete_study(study_name=self._name, storage=self._storage)
            known = self._study(study).get_trials(deepcopy=False)
        self._study_id, self._count = self._storage.get_study_id_from_name(self._name), len(known)
        for trial in study.trials:
            self.mirror_trial(study, trial)

    def mirror_trial(self, study: Study, trial: SearchTrial) -> None:
        """After `mirror`, for a trial that is new or has moved on."""
        storage = self._storage
        if trial.number == self._count:
            new = optuna_trial(
                study.terms.space, trial, TrialState.RUNNING, user_attrs=_attributes(trial)
            )
            storage.create_new_trial(self._study_id, new)
            self._count += 1
        identity = storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)
        entry, state = storage.get_trial(identity), _STATES[study.state(trial)]
        if entry.state.is_finished():
            return
        for epoch in range(len(entry.intermediate_values), len(trial.scores)):
            storage.set_trial_intermediate_value(identity, epoch + 1, trial.scores[epoch])
        if state.is_finished():
            # A stopped trial has no value: its last score is not that of a whole run.
            values = trial.scores[-1:] if state == TrialState.COMPLETE else None
            storage.set_trial_state_values(identity, state, values)

    def _study(self, study: Study) -> optuna.Study:
        try:
            return optuna.load_study(study_name=self._name, storage=self._storage)
        except KeyError:
            made = optuna.create_study(
                storage=self._storage, study_name=self._name, direction="maximize"
            )
        with warnings.catch_warnings(action="ignore"):
            made.set_metric_names([study.terms.metric])
        made.set_user_attr("aac.format", study.format)
        return made


def _attributes(trial: SearchTrial) -> dict[str, str]:
    return {"config": trial.name, "run_dir": f"runs/train/{trial.keys['train'][0]}"}


def _leads_to(entry: FrozenTrial, trial: SearchTrial, study: Study) -> bool:
    """Whether adding to what the journal has can make it say what the study does."""
    logged = list(entry.intermediate_values.values())
    if entry.state.is_finished():
        fits = entry.state == _STATES[study.state(trial)] and logged == trial.scores
    else:
        fits = logged == trial.scores[: len(logged)]
    return fits and _attributes(trial).items() <= entry.user_attrs.items()
