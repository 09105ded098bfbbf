"""What a report says of a search."""

import math
from dataclasses import replace
from html import escape

import pytest

from aac import Sweep
from aac.reports.analysis import Options
from aac.reports.figures.search import best_so_far
from aac.reports.layout.search import summary
from aac.reports.publish import prepare_report, publish_report
from aac.reports.stats.importance import importances
from aac.store.study import Dimension, RungResult, SearchTrial, Study, Terms
from tests.reports.made_up import AWKWARD, sweep_of, texts
from tests.search.pretend import NINE_EPOCHS, NORM
from tests.support import read_csv


def study_of(space, trials):
    """`trials` has the settings and the score of each. All are trained in full, for one epoch."""
    made = [
        SearchTrial(
            number, str(settings), settings, {"train": [f"key{number}"]}, [1] * 3, 1, [score]
        )
        for number, (settings, score) in enumerate(trials)
    ]
    terms = Terms(False, space, {}, "", "tiny", "digest", "val_cider_d", 7)
    stints = [RungResult(trial.number, 1, 1, 1.0) for trial in made]
    return Study(terms, made, stints, finalists=[len(made) - 1], over=True)


def report_of(study):
    return prepare_report([replace(sweep_of(), searched=True, study=study)], Options())


def test_the_cost_counts_each_parent_that_was_trained_once():
    study = study_of({"lr": Dimension([1, 2, 3, 4])}, [({"lr": lr}, 0.1) for lr in (1, 2, 3, 4)])
    assert "parent" not in summary(study)
    for trial, parent in zip(study.trials, "aabc", strict=True):
        trial.keys["train"].append(parent)
        trial.parents = {"pretraining": {"train.epochs": 20}}
    study.trials[3].scores = []
    assert summary(study).endswith("Training 2 parent runs took 40 epochs more.")


def test_importance_is_kruskal_and_wallis_eta_squared():
    space = {
        "pooling": Dimension(["mean", "max"]),
        "loss": Dimension(["mse", "mae"]),
        "lr": Dimension(low=0.1, high=0.9),
        "m": Dimension([2, 3]),
    }
    trials = [
        ({"pooling": pooling, "loss": loss, "lr": rank / 10} | {"m": 2}, rank**3)
        for rank, pooling, loss in zip(
            range(1, 7),
            "mean max max mean mean max".split(),
            ["mse"] * 3 + ["mae"] * 3,
            strict=True,
        )
    ]
    found = {each.key: each for each in importances(study_of(space, trials))}
    # Ranks 1, 2, 3 against 4, 5, 6: H = 12/42 × (6²/3 + 15²/3) − 21 = 27/7, and η² = (H − 1)/4.
    for key in ("loss", "lr"):
        assert found[key].share == pytest.approx(5 / 7)
        assert found[key].p == pytest.approx(math.erfc(math.sqrt(27 / 14)))
    assert found["pooling"].share == 0 and math.isnan(found["m"].share)
    assert list(found)[2:] == ["pooling", "m"]


def test_best_so_far_and_the_table_of_trials(bench):
    bench.score = lambda experiment, epoch: experiment.train.gradient_norm * epoch
    grid = Sweep(base=NINE_EPOCHS, grid={NORM: [0.25, 0.125, 0.5]})
    study = bench.run(grid, "--screen", "--confirm", 1)
    # The middle cell is tried last.
    assert best_so_far(study) == [(1, 0.25), (2, 0.5), (3, 0.5), (5, 1.5), (11, 4.5)]
    assert texts(report_of(study).documents[0].search[0]) == [
        ["2", "0.5", "finalist", "9/9", "4.500"],
        ["0", "0.25", "stopped", "1/9", "0.250"],
        ["1", "0.125", "stopped", "1/9", "0.125"],
    ]


def test_the_files_of_a_search_keep_text_as_text(tmp_path, capsys):
    space = {"own.text": Dimension(AWKWARD), "lr": Dimension(low=1e-4, high=0.1, log=True)}
    trials = [({"own.text": AWKWARD[n % 4], "lr": 1e-3 * (n + 1)}, n / 10) for n in range(12)]
    publish_report(report_of(study_of(space, trials)), tmp_path, whole=True)
    assert "12 trials (12 finished), which cost 12 epochs" in capsys.readouterr().out
    figures = {path.stem for path in tmp_path.glob("figure-search-*.pdf")}
    assert figures == {f"figure-search-{x}" for x in ("progress", "settings", "importance-bars")}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>document.title" not in page and escape("<script>document.title") in page
    assert all("\\input{none}" not in path.read_text("utf-8") for path in tmp_path.glob("*.tex"))
    rows = read_csv(tmp_path / "search.csv")
    assert [row["own.text"] for row in rows[:4]] == [*AWKWARD[:2], "'=1+1", AWKWARD[3]]
    assert [row["finalist"] for row in rows] == ["false"] * 11 + ["true"]


def test_each_rung_is_judged_by_the_trials_that_finished(bench):
    early, middle, final = ({1: 3, 2: 2, 3: 1}, {1: 1, 2: 3, 3: 2}, {1: 4, 2: 5, 3: 6})

    def score(experiment, epoch):
        by_rate = final if epoch > 3 else middle if epoch > 1 else early
        return 10 * (epoch > 1) + 10 * (epoch > 3) + by_rate[round(experiment.train.lr * 1000)]

    bench.score = score
    study = bench.run(Sweep(base=NINE_EPOCHS, grid={"lr": [1e-3, 2e-3, 3e-3]}), "--screen")
    # The middle ranks are off by 0, 1 and 1: 1 − 6·2 / (3·8) = 0.5.
    assert texts(report_of(study).documents[0].search[2]) == [
        ["1", "3", "-1.00", "–"],
        ["3", "3", "+0.50", "–"],
    ]
    for trial in study.trials:
        trial.pace = "one"
    assert [row[3] for row in texts(report_of(study).documents[0].search[2])] == [
        "0 of 3",
        "2 of 3",
    ]


@pytest.mark.parametrize(
    ("key", "dimension", "value", "end"),
    [
        ("lr", Dimension([1e-4, 1e-3, 1e-2]), 1e-2, "high"),
        ("lr", Dimension([1e-3, 1e-4, 1e-2]), 1e-3, None),
        ("lr", Dimension(low=1e-4, high=1e-2, log=True), 1.5e-4, "low"),
        ("lr", Dimension(low=1e-4, high=1e-2, log=True), 5e-4, None),
        ("lambda", Dimension([0.0, 0.5, 1.0]), 0.0, None),
        ("m", Dimension(low=2, high=5, whole=True), 5, "high"),
        ("loss", Dimension(["mse", "mae"]), "mse", None),
    ],
)
def test_a_winner_at_the_edge_of_its_range_is_pointed_out(key, dimension, value, end):
    verdict = " ".join(report_of(study_of({key: dimension}, [({key: value}, 1.0)])).verdict)
    assert (
        (f"at the {end} end of what was searched" in verdict) if end else ("beyond" not in verdict)
    )
