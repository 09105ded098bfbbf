"""Filters, several sweeps in one table, and published rows."""

import csv
import dataclasses
import runpy

import pytest

from aac.common.errors import InputError
from aac.data.corpus import Clip, Corpus, Split
from aac.reports.analysis import Options, analyse
from aac.reports.layout.document import Document
from aac.reports.layout.scores import main_table
from aac.reports.rows import by_config
from aac.reports.sources.public_corpora import known_corpus
from aac.reports.sources.published import for_corpus, quoted_rows, with_published
from aac.reports.sources.results.published_file import read_published
from aac.reports.sources.selection import filtered, joined
from aac.store.manifest import Quoted
from tests.reports.made_up import SCORES, m_lambda_rows, sweep_of, texts
from tests.support import PROJECT, read_csv

LHDFF = Quoted("lhdff", "clotho", "a paper", {"cider_d": 0.408, "spice": 0.122})


def test_a_filter_keeps_the_baseline_and_says_what_it_left_out():
    sweep = sweep_of({}, m_lambda_rows())
    (narrow,) = filtered([sweep], ["M=4", "lambda=.50,1.0"])
    assert list(by_config(narrow.rows)) == ["lambda=0", "m=4,lambda=0.5", "m=4,lambda=1"]
    assert "3 of the sweep's 5 configurations" in narrow.notes[0]
    for condition, message in {
        "m=3": "has no m=3",
        "lamda=1": "mean 'lambda'",
        "m": "not AXIS=V",
    }.items():
        with pytest.raises(InputError, match=message):
            filtered([sweep], [condition])


def test_sweeps_in_one_table_count_shared_runs_once():
    second = sweep_of({"a": SCORES["a"], "d": [0.1, 0.2, 0.3]}, name="other")
    analysis = analyse(*joined([[sweep_of()], [second]]), Options())
    assert analysis.names == ["study: a", "study: b", "study: c", "other: d"]
    assert analysis.pairs("cider_d").size == 6 and not Document(analysis).grid
    assert "other: a is study: a" in " ".join(main_table(analysis).notes)
    (longer,) = joined([[sweep_of()], [sweep_of({"a": [*SCORES["a"], 0.3]}, name="more")]])
    assert len(longer.rows) == 9 + 4 and "share runs: more: a with study: a" in longer.notes[0]


def test_quoted_rows_are_marked_never_tested_and_given_no_more_digits():
    ours = dataclasses.replace(sweep_of(signature="clips:1040"), known_corpus="clotho")
    other = dataclasses.replace(LHDFF, corpus="audiocaps")
    analysis = analyse(with_published(ours, [LHDFF, other]), Options(digits=4))
    table = main_table(analysis)
    assert texts(table)[3:] == [["LHDFF (quoted)", "–", "0.408"]]
    assert analysis.pairs("cider_d").size == 3 and analysis.chosen == 0
    notes = " ".join(table.notes)
    assert "from a paper" in notes and "scored on 1040 of the 1045 test clips" in notes
    unknown = main_table(analyse(with_published(sweep_of(), [LHDFF]), Options(x100=True)))
    assert texts(unknown)[3] == ["LHDFF on clotho (quoted)", "–", "40.8"]
    assert "not known to be those of clotho" in " ".join(unknown.notes)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"system": "x"}, "is a list of rows"),
        ([{"system": "x", "cider_d": 0.4}], "lacks its source"),
        ([{"system": "x", "source": "y", "cidre": 0.4}], "'cidre' is no metric"),
        ([{"system": "x", "source": "y", "cider_d": "0.4"}], "not a number"),
        ([{"system": "x", "source": "y", "bleu_4": 15.9}], "Write 0.159"),
    ],
)
def test_a_wrong_published_row_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        quoted_rows(given)


def test_the_shipped_sweep_quotes_the_papers_table(reference_data):
    shipped = runpy.run_path(str(PROJECT / "sweeps" / "lhdff_table1.py"))["sweep"].published
    rows = quoted_rows(shipped)
    assert rows == read_published(reference_data("clotho").parent / "published.csv")[0]
    assert len(for_corpus(rows, "clotho")) == 5 and not for_corpus(rows, "synthetic")


def corpus_of(name, captions):
    split = Split("test", tuple(Clip(str(i), None, tuple(c)) for i, c in enumerate(captions)))
    return Corpus(name, False, split, split, split)


def test_a_corpus_is_known_by_its_test_captions_and_not_by_its_name(reference_data):
    def clotho(split):
        rows = read_csv(reference_data("clotho") / f"clotho_captions_{split}.csv")
        return [list(row.values())[1:] for row in rows]

    audiocaps = {}
    with (reference_data("audiocaps") / "test.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            audiocaps.setdefault(row["youtube_id"], []).append(row["caption"])
    assert known_corpus(corpus_of("data", clotho("evaluation"))) == "clotho"
    assert known_corpus(corpus_of("data", list(audiocaps.values())[:930])) == "audiocaps"
    assert known_corpus(corpus_of("Clotho", clotho("validation"))) == ""
    assert known_corpus(corpus_of("clotho", clotho("evaluation")[:500])) == ""
    assert known_corpus(corpus_of("macs", clotho("validation"))) == "macs"
