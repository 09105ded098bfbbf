"""The main table, the comparisons and their files."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from aac.common.errors import InputError
from aac.metrics.signature import sign
from aac.reports.analysis import Options, analyse
from aac.reports.csv_files import write_csv_files
from aac.reports.layout.comparisons import baseline_table, matrix_table
from aac.reports.layout.document import Document
from aac.reports.layout.report import Report
from aac.reports.layout.scores import main_table
from aac.reports.layout.wording import p_text
from aac.reports.render import as_markdown, as_text
from tests.reports.made_up import (
    SCORES,
    analysis_of,
    cost_table,
    m_lambda_rows,
    row,
    sweep_of,
    texts,
)
from tests.support import read_csv


def notes_of(analysis):
    return " ".join(main_table(analysis).notes)


def with_scores(*more):
    """`SCORES`, each run with further scores."""
    sweep = sweep_of()
    rows = [dataclasses.replace(run, test=run.test | dict(more)) for run in sweep.rows]
    return dataclasses.replace(sweep, rows=rows)


def scores_of(analysis):
    return [main_table(analysis), *Document(analysis).diversity]


def test_the_main_table():
    assert texts(main_table(analysis_of())) == [
        ["a (baseline) †", "3", "0.297 ± 0.006"],  # best on validation, worst on the test split
        ["b", "3", "0.311 ± 0.007"],
        ["c", "3", "0.403 ± 0.003*"],
    ]


def test_stars_follow_the_adjusted_p_of_their_own_family():
    # SciPy gives p = 0.0112 for d against a, and 0.0327 for e.
    scores = {"a": SCORES["a"], "b": SCORES["b"], "d": [0.312, 0.314, 0.319]}
    scores["e"] = [0.307, 0.311, 0.318]
    assert stats.ttest_ind(scores["a"], scores["e"]).pvalue == pytest.approx(0.0327, abs=2e-3)
    holm, none = analysis_of(scores), analysis_of(scores, correction="none")
    assert holm.starred("cider_d") == {2} and none.starred("cider_d") == {2, 3}
    assert texts(matrix_table(holm, "cider_d"))[0][4] == "0.067"  # six pairs, not three


def test_a_metric_that_cannot_run_takes_no_column_and_one_reason_is_given_once():
    lacks = {"meteor": "Java was not found", "spice": "no CoreNLP", "spider": "no CoreNLP"}
    analysis = analyse(sweep_of(unavailable=lacks), Options())
    table = main_table(analysis)
    assert table.header == ["configuration", "n", "CIDEr-D"] and analysis.lead == "cider_d"
    assert table.notes[-2:] == [
        "METEOR is n/a: Java was not found.",
        "SPICE and SPIDEr are n/a: no CoreNLP.",
    ]
    with pytest.raises(
        InputError, match=r"SPIDEr is n/a in study: no CoreNLP\. Choose from cider_d"
    ):
        analyse(analysis.sweep, Options(metric="spider"))


def test_spider_leads_where_every_run_has_it():
    sweep = with_scores(("spider", 0.2))
    assert analyse(sweep, Options()).lead == "spider"
    lacking = row("c", 3, 0.4, unavailable={"spider": "no CoreNLP"})
    analysis = analyse(dataclasses.replace(sweep, rows=[*sweep.rows, lacking]), Options())
    assert analysis.lead == "cider_d" and "SPIDEr is n/a in 1 run: no CoreNLP" in notes_of(analysis)
    assert texts(main_table(analysis))[2][1::2] == ["4", "0.200 ± 0.000 (n=3)"]


def test_digits_and_times_100_leave_a_count_alone():
    sweep = with_scores(("vocabulary_size", 412), ("distinct_share", 0.5))
    main, diversity = scores_of(analyse(sweep, Options(x100=True)))
    assert texts(main)[0][2:] == ["29.7 ± 0.6"] and "×100" in main.title
    assert texts(diversity)[0][2:] == ["412.0 ± 0.0", "50.0 ± 0.0"]
    (chosen,) = scores_of(analyse(sweep, Options(digits=4, metrics=("vocabulary", "CIDEr"))))
    assert texts(chosen)[1][2:] == ["412.0000 ± 0.0000", "0.3110 ± 0.0072"]
    assert analyse(sweep, Options(metric="vocabulary_size")).chosen is None


def test_the_comparison_with_the_baseline():
    two = {name: SCORES[name] for name in "ab"}
    document = Document(analysis_of(two, digits=4))
    # The pooled variance is 44e-6, so the standard error is 0.005416. At four degrees of freedom
    # 95% is 2.776 of those, and 80% power 3.761. d = 2.11 needs five seeds.
    assert texts(baseline_table(document.analysis)) == [
        ["b", "3", "+0.0140", "[-0.0010, +0.0290]", "0.061", "0.061", "0.0204", "5"]
    ]
    assert (
        "No difference in CIDEr-D" in document.verdict[1]
        and "about 0.02 would" in document.verdict[1]
    )
    verdict = Document(analysis_of(baseline="b")).verdict
    assert verdict[1] == "CIDEr-D is significantly higher than the baseline (b) in: c."
    assert "lower than the baseline (c) in: a; b." in Document(analysis_of(baseline="c")).verdict[1]


def test_the_detectable_gap_is_the_one_that_earns_a_star():
    assert analysis_of().power("cider_d").alpha == 0.025
    assert "p < 0.025 " in " ".join(baseline_table(analysis_of()).notes)
    assert analysis_of(correction="none").power("cider_d").alpha == 0.05


def test_the_matrix_has_raw_p_below_and_adjusted_p_above():
    table = matrix_table(analysis_of(SCORES | {"d": [0.312, 0.314, 0.319]}), "cider_d")
    cells = texts(table)
    # SciPy gives 0.0112 for a and d. Three of the six pairs are smaller, so Holm triples it.
    assert (cells[3][2], cells[0][5]) == ("0.011", "0.034*")
    assert (cells[1][2], cells[0][3]) == ("0.061", "0.122") and cells[0][1] == "3"
    assert "Student's" in table.title and "Holm-adjusted over 6 pairs" in table.notes[0]


def test_rounding_never_carries_p_across_the_threshold():
    assert [p_text(p) for p in (0.0496, 0.049996, 0.05004, 0.05)] == [
        *("0.0496", "0.049996", "0.05004", "0.050")
    ]


def test_every_table_carries_the_labels_and_points_to_the_caveats():
    rows = [dataclasses.replace(run, stale=["train"]) for run in m_lambda_rows()]
    rows[-3:] = [dataclasses.replace(run, labels=["synthetic data", "blind"]) for run in rows[-3:]]
    tables = [table for ((_, table),) in Report([analysis_of({}, rows)]).written]
    assert len(tables) == 5 and texts(tables[0])[-1][0] == "m=4,lambda=1 (blind)"
    for table in tables:
        assert table.for_paper().title.endswith("(synthetic data, blind in some rows)")
        assert "synthetic" not in table.title
        assert "edit" in " ".join(table.notes).lower()


def test_a_partial_sweep_says_what_is_missing():
    failed = row("c", 1, None, state="failed", failure="out of memory")
    analysis = analysis_of({"a": [0.1, 0.3, None], "b": [None], "c": [0.5]}, [failed])
    assert [cells[1:] for cells in texts(main_table(analysis))] == [
        ["2/3", "0.200 ± 0.141"],
        ["0/1", "–"],
        ["1/2", "0.500"],
    ]
    assert analysis.chosen is None and "Failed, and left out: c seed 1" in notes_of(analysis)
    assert "Not testable" in matrix_table(analysis, "cider_d").notes[0]
    assert Document(analysis).verdict[0] == "3 configurations, 3 of 6 runs done."


def test_one_seed_shows_no_spread_anywhere():
    rows = [run for run in m_lambda_rows() if run.seed == 0]
    printed = as_text(Report([analysis_of({}, rows)]), None)
    assert "0.339" in printed and "±" not in printed and "not testable" in printed


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"stale": ["train"]}, "An edit to train was declared to change no result"),
        ({"precision": "bf16"}, "mixed precisions: fp32 (9 runs), bf16 (1 run)"),
        ({"device": "H100"}, "mixed devices: cpu (9 runs), H100 (1 run)"),
        ({"code": {"train": "2", "proxy": "1"}}, "different code (train)"),
        ({"signature": "version:2"}, "signatures differ in version"),
        ({"signature": ""}, "no signature for 1 run"),
        ({"signature": "tokenizer:ptb-unverified"}, "tokenized without Java"),
    ],
)
def test_what_makes_runs_unlike_is_footnoted(changes, note):
    usual = {"code": {"train": "1"}, "signature": "version:1"}
    for odd in ({}, changes):
        sweep = sweep_of(SCORES, [row("d", 0, 0.3, **usual | odd)], **usual)
        assert (note in notes_of(analyse(sweep, Options()))) == bool(odd)


@pytest.mark.parametrize("strangers", [[0, 1, 2], [2]], ids=["a configuration", "one of its seeds"])
def test_runs_on_other_clips_are_not_tested(strangers):
    ours, theirs = (sign("ptb", dict.fromkeys(clips, ("a dog",))) for clips in ("abc", "ab"))
    marks = {True: {"signature": theirs, "val_signature": theirs}, False: {"signature": ours}}
    other = [row("d", seed, 0.9 + seed / 100, **marks[seed in strangers]) for seed in range(3)]
    sweep = sweep_of(SCORES, other, signature=ours, val_signature=ours)
    analysis = analyse(sweep, Options())
    assert analysis.starred("cider_d") == {2} and analysis.pairs("cider_d").size == 3
    assert texts(matrix_table(analysis, "cider_d"))[3][2:5] == ["n/c"] * 3
    assert texts(baseline_table(analysis))[2][2] == "n/c" and analysis.chosen is None
    assert "differ in clips" in notes_of(analysis)


def test_a_large_grid_shows_the_best_on_validation_and_is_corrected_over_all():
    rng = np.random.default_rng(0)
    scores = {f"c{i}": (0.5 - i / 500 + rng.normal(0, 1e-4, 3)).tolist() for i in range(100)}
    report = Report([analysis_of(scores)])
    names = [cells[0] for cells in texts(report.main[0].table)]
    assert names == ["c0 (baseline)", *(f"c{i}" for i in range(88, 99)), "c99 †"]
    matrix = report.documents[0].lead_matrix[0]
    expected = stats.ttest_ind(scores["c89"], scores["c88"]).pvalue
    assert texts(matrix)[2][3] == p_text(expected) and "4,950 pairs" in matrix.notes[0]
    assert len(report.appendix[0].table.rows) == 100 and as_text(report, None).count("\n") < 80


def test_a_narrow_terminal_gets_every_cell_on_lines_that_fit():
    sweep = with_scores(*((f"bleu_{n}", n / 10) for n in (1, 2, 3, 4)))
    printed = as_text(Report([analyse(sweep, Options())]), 60)
    assert max(map(len, printed.splitlines())) <= 60
    assert all(printed.count(f"0.{n}00 ± 0.000") == 3 for n in (1, 2, 3, 4))


def test_the_csv_files(tmp_path):
    write_csv_files([analysis_of(SCORES | {"d": [0.2]}, baseline="b", x100=True)], tmp_path)
    runs, summary, ttest, baseline = (
        read_csv(tmp_path / f"{name}.csv") for name in ("runs", "summary", "ttest", "baseline")
    )
    assert list(runs[0])[:6] == ["config", "seed", "state", "run_dir", "cider_d", "val_cider_d"]
    assert (runs[1]["cider_d"], len(runs)) == ("0.297", 10)
    assert list(summary[0]) == ["config", "metric", "n", "mean", "std", "test_set"]
    assert list(ttest[0]) == ["metric", "a", "b", "difference", "p", "p_adjusted", "test_set"]

    std = {line["config"]: line["std"] for line in summary}
    assert float(std["b"]) == pytest.approx(52e-6**0.5, rel=1e-12) and std["d"] == ""
    pairs = {line["a"] + line["b"]: line for line in ttest}
    assert list(pairs) == ["ab", "ac", "ad", "bc", "bd", "cd"]
    assert float(pairs["ab"]["difference"]) == pytest.approx(-0.014)
    expected = stats.ttest_ind(SCORES["a"], SCORES["b"])
    assert float(pairs["ab"]["p"]) == pytest.approx(expected.pvalue, rel=1e-10)
    assert pairs["ad"]["p"] == pairs["ad"]["p_adjusted"] == ""
    against = {line["a"] + line["b"]: line for line in baseline}
    assert list(against) == ["ab", "cb", "db"] and against["db"]["seeds_needed"] == ""
    assert float(against["cb"]["p_adjusted"]) == pytest.approx(2 * float(against["cb"]["p"]))
    interval = [float(against["ab"][end]) for end in ("ci_low", "ci_high")]
    assert interval == pytest.approx(list(expected.confidence_interval()))


def test_names_stay_text(tmp_path):
    names = ["=1+1", "<b>|*x*_", ' @SUM(A1),"x"\n', "\x1b[2J"]
    rows = [row(name, 0, 0.1, axes={"+axis": name}, failure="-cmd") for name in names]
    analysis = analysis_of({}, rows)
    write_csv_files([analysis], tmp_path)
    for file in tmp_path.glob("*.csv"):
        cells = [text.strip() for line in read_csv(file) for pair in line.items() for text in pair]
        assert "'=1+1" in cells and not [text for text in cells if text.startswith(tuple("=+-@"))]
    assert read_csv(tmp_path / "ttest.csv")[1]["b"] == f"'{names[2]}"
    assert r"\<b\>\|\*x\*\_" in as_markdown(Report([analysis]))
    assert "\x1b" not in as_text(Report([analysis]), None)


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match="Did you mean 'b'"):
        analysis_of(baseline="bb")


def test_bleus_guard_against_zero_earns_no_star():
    guards = {"x": [1.0e-7, 1.1e-7, 1.2e-7], "y": [5.0e-5, 5.1e-5, 5.2e-5], "z": [0.1, 0.11, 0.12]}
    rows = [
        row(name, seed, 0.3, test={"bleu_4": score})
        for name, scores in guards.items()
        for seed, score in enumerate(scores)
    ]
    matrix = matrix_table(analysis_of({}, rows), "bleu_4")
    # x is one observation of 0: t = 0.11 / (0.01·√(4/3)) = 9.53, whose p at two degrees of freedom
    # is 1 − t/√(t² + 2) = 0.0108. Holm doubles it.
    assert texts(matrix)[0][2:] == ["·", "n/t", "0.022*"]


def test_cost_is_a_mean_per_seed_and_shared_weights_count_once():
    rows = [
        row(beam, seed, 0.3, run_dir=str(seed), cost={"train_seconds": 3600 * (seed + 1)})
        for beam in ("beam=2", "beam=3")
        for seed in (0, 1)
    ]
    table = cost_table(analysis_of({}, rows))
    assert (
        texts(table)[1][1:] == ["cpu fp32", "1.5 h"]
        and "2 finished trainings took 3.0 h" in table.notes[1]
    )


def test_a_lone_mean_stands_under_the_other_means():
    lines = as_text(Report([analysis_of(SCORES | {"d": [0.555]})]), None).splitlines()
    first, lone = (next(line for line in lines if text in line) for text in ("0.297", "0.555"))
    assert first.index("0.297") == lone.index("0.555")


def test_pairs_that_would_fill_a_disk_are_written_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("aac.reports.csv_files._MOST_PAIRS", 5)
    monkeypatch.setattr("aac.reports.csv_files._PAIRS_AT_ONCE", 2)
    both = ("bleu_1", "cider_d")
    for asked, expected in {(): both[1:], both: both}.items():
        write_csv_files([analyse(with_scores(("bleu_1", 0.5)), Options(metrics=asked))], tmp_path)
        written = [(p["metric"], p["a"] + p["b"]) for p in read_csv(tmp_path / "ttest.csv")]
        assert written == [(metric, pair) for metric in expected for pair in ("ab", "ac", "bc")]


def test_an_interval_that_just_holds_zero_does_not_seem_to_exclude_it():
    # The worked example's interval begins at −0.0010, so this one begins at −0.0001.
    scores = {"a": SCORES["a"], "b": [score + 0.0009 for score in SCORES["b"]]}
    assert texts(baseline_table(analysis_of(scores)))[0][3] == "[-0.000, +0.030]"
