"""The study as Optuna reads it."""

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from aac.sweep.search.journal import Journal, journal_file
from tests.search.pretend import NAME, hill, search_of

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


def test_it_follows_a_search_and_its_extension(bench):
    def score(experiment, epoch):
        if experiment.train.lr == bench.study.trials[0].settings["lr"]:
            raise FloatingPointError("the loss became nan")
        return hill(experiment, epoch)

    study_folder = journal_file(bench.root, NAME).parent
    study_folder.mkdir(parents=True)
    bench.score, bench.on_save = score, Journal(bench.root, NAME).mirror
    first = bench.run(search_of(confirm=1))
    assert assert_mirrored(bench.root, first) == set(STATES.values())

    bench.on_save = Journal(bench.root, NAME).mirror
    longer = bench.run(search_of(confirm=4), "--trials", 12)
    pairs = zip(first.trials, longer.trials, strict=False)
    assert any(len(before.scores) < len(after.scores) for before, after in pairs)
    assert_mirrored(bench.root, longer)


def test_a_cut_damaged_or_missing_journal_is_made_good(bench):
    study, path = bench.run(search_of(trials=4)), journal_file(bench.root, NAME)
    Journal(bench.root, NAME).mirror(study)
    whole = path.read_bytes()
    for spoil in (
        lambda: path.write_bytes(whole[: len(whole) // 2]),
        lambda: path.write_bytes(b"rubbish\n" + whole),
        path.unlink,
    ):
        spoil()
        Journal(bench.root, NAME).mirror(study)
        assert_mirrored(bench.root, study)
