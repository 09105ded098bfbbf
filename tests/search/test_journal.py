"""The study as Optuna reads it."""

from aac.search.recorder import Journal
from aac.store.study import journal_file
from tests.search.mirrored import STATES, assert_mirrored
from tests.search.pretend import NAME, NORM, hill, search_of


def follow(bench):
    journal = Journal(bench.root, NAME)

    def changed(study, trial):
        if trial:
            journal.mirror_trial(study, trial)

    bench.on_save, bench.on_change = journal.mirror, changed


def test_it_follows_a_search_and_its_extension(bench):
    def score(experiment, epoch):
        if experiment.train.gradient_norm == bench.study.trials[0].settings[NORM]:
            raise FloatingPointError("the loss became nan")
        return hill(experiment, epoch)

    study_folder = journal_file(bench.root, NAME).parent
    study_folder.mkdir(parents=True)
    bench.score = score
    follow(bench)
    first = bench.run(search_of(confirm=1))
    assert assert_mirrored(bench.root, first) == set(STATES.values())

    follow(bench)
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
