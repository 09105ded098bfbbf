"""Compare a study of nine-epoch trials with what Optuna reads in its journal."""

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from aac.store.study import journal_file
from tests.search.pretend import NAME

STATES = {"finished": "COMPLETE", "stopped": "PRUNED", "diverged": "FAIL"}


def assert_mirrored(root, study):
    storage = JournalStorage(JournalFileBackend(str(journal_file(root, NAME))))
    assert optuna.get_all_study_names(storage) == [NAME]
    entries = optuna.load_study(study_name=NAME, storage=storage).trials
    for entry, trial in zip(entries, study.trials, strict=True):
        assert (entry.params, entry.state.name) == (trial.settings, STATES[study.state(trial)])
        assert entry.intermediate_values == dict(enumerate(trial.scores, start=1))
        assert entry.value == (trial.scores[8] if len(trial.scores) == 9 else None)
    return {entry.state.name for entry in entries}
