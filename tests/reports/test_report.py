import dataclasses

import pytest

from aac.config.errors import InputError
from aac.metrics.score import METRICS
from aac.reports.analysis import Options, analyse
from aac.reports.csv_files import write_csv_files
from aac.reports.layout import main_table, matrix_table
from aac.reports.render import as_markdown
from aac.reports.rows import RunRow, SweepRows
from tests.support import read_csv

CIDER = 2 + list(METRICS).index("cider_d")
SCORES = {"a": [0.291, 0.297, 0.303], "b": [0.305, 0.309, 0.319], "c": [0.401, 0.402, 0.406]}


def row(config, seed, score, **changes):
    scores = {} if score is None else {"cider_d": score}
    plain = RunRow(
        config=config,
        axes={"x": config},
        seed=seed,
        state="pending" if score is None else "done",
        run_dir=f"runs/{seed}",
        test=scores,
        val={metric: 1 - value for metric, value in scores.items()},
        signature="",
        labels=["synthetic data"],
        device="cpu",
        precision="fp32",
        stale=[],
        unavailable={"meteor": "Java was not found"},
        failure="",
    )
    return dataclasses.replace(plain, **changes)


def analysis_of(scores=SCORES, extra=(), **options):
    rows = [row(name, *run) for name, values in scores.items() for run in enumerate(values)]
    sweep = SweepRows("study", "", ["x"], next(iter(scores)), [], [*rows, *extra])
    return analyse(sweep, Options(**options))


def test_the_main_table():
    table = main_table(analysis_of())
    assert [(cells[0], cells[1], cells[CIDER]) for cells in table.rows] == [
        ("a (baseline) †", "3", "0.297 ± 0.006"),  # best on validation, worst on the test split
        ("b", "3", "0.311 ± 0.007"),
        ("c", "3", "0.403 ± 0.003*"),
    ]
    assert table.rows[0][CIDER - 1] == "n/a"
    assert "METEOR is n/a in 9 runs: Java was not found." in table.notes


def test_the_matrix_has_raw_p_below_and_adjusted_p_above():
    table = matrix_table(analysis_of(SCORES | {"d": [0.312, 0.314, 0.319]}), "cider_d")
    # SciPy gives 0.0112 for a and d. Three of the six pairs are smaller, so Holm triples it.
    assert (table.rows[3][2], table.rows[0][5]) == ("0.011", "0.034*")
    assert (table.rows[1][2], table.rows[0][3]) == ("0.061", "0.122")
    assert "Student's" in table.title and "Holm-adjusted over 6 pairs" in table.notes[0]


def test_every_table_carries_the_labels():
    analysis = analysis_of(extra=[row("d", 0, 0.3, labels=["synthetic data", "no pretraining"])])
    for table in (main_table(analysis), matrix_table(analysis, "cider_d")):
        assert table.title.endswith("(synthetic data, no pretraining in some rows)")
    assert main_table(analysis).rows[3][0] == "d (no pretraining)"


def test_a_partial_sweep_says_what_is_missing():
    failed = row("c", 1, None, state="failed", failure="out of memory")
    analysis = analysis_of({"a": [0.1, 0.3, None], "b": [None], "c": [0.5]}, [failed])
    table = main_table(analysis)
    assert [(cells[1], cells[CIDER]) for cells in table.rows] == [
        ("2/3", "0.200 ± 0.141"),
        ("0/1", "–"),
        ("1/2", "0.500"),
    ]
    assert analysis.chosen is None
    assert any("Failed, and left out: c seed 1" in note for note in table.notes)
    assert "No pair can be tested" in matrix_table(analysis, "cider_d").notes[0]


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"stale": ["train"]}, "Stale: 1 run came from an older source of aac (train), in d."),
        ({"precision": "bf16"}, "cpu in fp32, cpu in bf16"),
        ({"signature": "tokenizer:ptb-unverified"}, "tokenized without Java"),
    ],
)
def test_what_makes_runs_unlike_is_footnoted(changes, note):
    assert note not in " ".join(main_table(analysis_of()).notes)
    assert note in " ".join(main_table(analysis_of(extra=[row("d", 0, 0.3, **changes)])).notes)


def test_the_csv_files(tmp_path):
    write_csv_files(analysis_of(SCORES | {"d": [0.2]}, baseline="b"), tmp_path)
    runs, summary, ttest, baseline = (
        read_csv(tmp_path / f"{name}.csv") for name in ("runs", "summary", "ttest", "baseline")
    )
    assert list(runs[0])[:12] == ["config", "x", "seed", "state", "run_dir", *METRICS]
    assert (runs[1]["cider_d"], runs[1]["meteor"], len(runs)) == ("0.297", "", 10)
    assert list(summary[0]) == ["config", "metric", "n", "mean", "std"]
    assert list(ttest[0]) == ["metric", "a", "b", "difference", "p", "p_adjusted"]

    std = {line["config"]: line["std"] for line in summary if line["metric"] == "cider_d"}
    assert float(std["b"]) == pytest.approx(52e-6**0.5, rel=1e-12) and std["d"] == ""
    pairs = {line["a"] + line["b"]: line for line in ttest if line["metric"] == "cider_d"}
    assert list(pairs) == ["ab", "ac", "ad", "bc", "bd", "cd"]
    assert float(pairs["ab"]["difference"]) == pytest.approx(-0.014)
    assert float(pairs["ab"]["p"]) == pytest.approx(0.0610, abs=5e-5) and pairs["ad"]["p"] == ""
    against = {line["a"] + line["b"]: line for line in baseline if line["metric"] == "cider_d"}
    assert list(against) == ["ab", "cb", "db"]
    assert float(against["cb"]["p_adjusted"]) == pytest.approx(2 * float(against["cb"]["p"]))


def test_names_stay_text(tmp_path):
    analysis = analysis_of({"=1+1": [0.1], "<b>|*x*_": [0.2]})
    write_csv_files(analysis, tmp_path)
    assert read_csv(tmp_path / "runs.csv")[0]["config"] == "'=1+1"
    assert r"\<b\>\|\*x\*\_" in as_markdown("", "", [main_table(analysis)])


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
    matrix = matrix_table(analyse(SweepRows("", "", [], "x", [], rows), Options()), "bleu_4")
    assert matrix.rows[0][2:] == ["·", "n/t", "<0.001*"]
