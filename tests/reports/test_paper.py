"""The tables as a paper prints them: names, bold, chosen rows, captions and the methods."""

import dataclasses
import re
import runpy

import pytest

from aac.common.errors import InputError
from aac.reports.analysis import Options, analyse
from aac.reports.latex import bare_tabular, caption, paper_tables
from aac.reports.layout.audience import stored_note
from aac.reports.layout.blocks import stacked
from aac.reports.layout.costs import efficiency_parts
from aac.reports.layout.methods import methods
from aac.reports.layout.report import Report
from aac.reports.layout.scores import main_table
from aac.reports.names import shown_names
from aac.reports.publish import prepare_report, publish_report
from aac.reports.render import as_markdown
from aac.reports.sources.named_rows import with_labels
from aac.reports.sources.published import quoted_rows, with_published_blocks
from aac.reports.sources.selection import filtered
from aac.store.manifest import Quoted
from tests.reports.ieee import compiled_paper
from tests.reports.made_up import (
    SCORES,
    analysis_of,
    blocks_of,
    m_lambda_rows,
    report,
    row,
    sweep_of,
    texts,
)
from tests.support import PROJECT, read_csv


def bold(table):
    return [(cells[0].text, cell.text[:5]) for cells in table.rows for cell in cells if cell.bold]


def test_the_whole_of_table_one_fits_an_ieee_page(tmp_path):
    shipped = runpy.run_path(PROJECT / "sweeps" / "lhdff_table1.py")
    presets, blocks = shipped["sweep"].grid["preset"], {}
    for corpus in ("clotho", "audiocaps"):
        blocks[corpus] = [
            row(f"preset={preset}", seed, 0, test=scores, val={}, cost={"train_seconds": 1})
            for place, preset in enumerate(presets)
            for seed in range(3)
            for scores in [dict.fromkeys(shipped["METRICS"], 0.2 + place / 10 + seed / 100)]
        ]
    quoting = with_published_blocks(
        [dataclasses.replace(each, known_corpus=each.test_set) for each in blocks_of(blocks)],
        quoted_rows(shipped["sweep"].published),
    )
    publish_report(prepare_report(quoting, Options()), tmp_path / "report")
    lines = compiled_paper(tmp_path / "report", tmp_path / "paper")
    metrics = "BLEU-1 BLEU-2 BLEU-3 BLEU-4 ROUGE-L METEOR CIDEr-D SPICE SPIDEr"
    assert f"Dataset Model n {metrics}" in lines
    assert "CL4AC (quoted) – 0.553 0.349 0.226 0.143 0.374 0.168 0.368 0.115 0.242" in lines
    table = (tmp_path / "report/tables/scores.tex").read_text()
    assert table.startswith("\\begin{tabular}") and table.endswith("\\end{tabular}%\n")
    best = r"\textbf{0.710}\rlap{{*}}\textsubscript{$\pm$.010}"
    assert table.count(best) == table.count("textbf") == 2 * 9


def test_bold_follows_each_metrics_direction_and_is_not_the_star():
    def scores(value):
        return dict.fromkeys(["cider_d", "fer", "vocabulary_size", "errors", "words"], value)

    rows = [row(c, s, v, test=scores(v)) for c, own in SCORES.items() for s, v in enumerate(own)]
    sweep = sweep_of({}, rows)
    sweep = dataclasses.replace(
        sweep, extra_metrics=["errors", "words"], better={"errors": "lower"}
    )
    table = main_table(analyse(sweep, Options(metrics=tuple(scores(0)))))
    assert [[cell.bold for cell in cells[2:]] for cells in table.rows] == [
        [False, True, False, True, False],
        [False] * 5,
        [True, False, False, False, False],
    ]
    assert [cells[3].mark for cells in table.rows] == ["", "", "*"]


def test_means_that_print_the_same_are_both_bold_and_each_block_has_its_own():
    ties = [row("a", 0, 0.3001), row("b", 0, 0.3004), row("c", 0, 0.2)]
    blocks = blocks_of({"x": ties, "y": [row("a", 0, 0.1), row("b", 0, 0.05)]})
    made = prepare_report(blocks, Options())
    assert [score for _, score in bold(stacked(made.main))] == ["0.300", "0.300", "0.100"]
    assert as_markdown(made).count("**0.300**") == 2


def test_a_quoted_row_can_be_the_best_only_on_its_own_corpus_and_people_never_are():
    quoted = [Quoted(name, name, "x", {"cider_d": v}) for name, v in [("ours", 0.5), ("far", 0.6)]]
    changes = {"published": quoted, "known_corpus": "ours", "human": {"cider_d": 0.9}}
    sweep = dataclasses.replace(sweep_of(), **changes)
    assert bold(main_table(analyse(sweep, Options()))) == [("ours (quoted)", "0.5")]


def test_rows_of_different_clips_or_of_one_score_have_no_best():
    assert bold(main_table(analysis_of({"a": [0.0], "b": [0.0]}))) == []
    rows = [row(name, 0, v, signature=f"clips:{v}") for name, v in [("a", 0.1), ("b", 0.2)]]
    assert bold(main_table(analysis_of({}, rows))) == []


def test_chosen_rows_keep_their_order_and_the_whole_correction(tmp_path, capsys):
    # Alone, b has p = 0.021 against a. Among three comparisons it has 0.064.
    scores = {"a": [1, 2, 3], "b": [4, 5, 6], "c": [1, 2, 3.5], "d": [1, 2.5, 3]}
    lines = (f"{c},{s},{v / 10}" for c, own in scores.items() for s, v in enumerate(own))
    (tmp_path / "r.csv").write_text("\n".join(["config,seed,cider", *lines]))
    (tmp_path / "p.csv").write_text("system,source,cider\nold,x,0.123\nolder,x,0.9")
    flags = ["--from-csv", tmp_path / "r.csv", "--published", tmp_path / "p.csv", "--out", tmp_path]
    flags += ["--label", "b", "Ours", "--label", "old (quoted)", r"Old tex:Old~\cite{x}"]
    report(capsys, *flags, "--rows", "Ours", "Old (quoted)", "a", "--hide", "std", "n")
    assert (tmp_path / "tables/scores.tex").read_text().splitlines()[2:7] == [
        r"Model & CIDEr-D \\",
        r"\midrule",
        r"Ours & \textbf{0.500} \\",
        r"{Old~\cite{x}} (quoted) & 0.123 \\",
        r"a (baseline) & 0.200 \\",
    ]
    said = (tmp_path / "tables/scores.caption.tex").read_text()
    assert (
        "means over 3 seeds" in said and "correction covers them all" in said and "pm" not in said
    )
    against = read_csv(tmp_path / "baseline.csv")
    assert len(against) == 3 and float(against[0]["p_adjusted"]) == pytest.approx(0.0639, abs=1e-4)
    with pytest.raises(InputError, match=r"--rows: r has no configuration 'Our'.*Ours"):
        report(capsys, *flags, "--rows", "Our")


def test_without_the_column_n_a_mean_that_lacks_a_seed_says_so():
    table = main_table(analysis_of(SCORES | {"d": [0.1, 0.2, None]}, hide=("n", "std")))
    assert texts(table)[3] == ["d", "0.150 (n=2)"] and texts(table)[1] == ["b", "0.311"]


def test_rows_that_share_a_label_show_where_they_differ():
    (sweep,) = with_labels(
        [sweep_of({}, m_lambda_rows())], [("lambda=.5", "Ours"), ("m=4,lambda=1", "Big")]
    )
    assert list(shown_names(sweep).values()) == [
        *("lambda=0", "Ours, m=2", "m=2,lambda=1", "Ours, m=4", "Big"),
    ]
    (twins,) = with_labels([sweep_of()], [("a", "b")])
    assert list(shown_names(twins).values()) == ["b (a)", "b", "c"]


def test_presets_have_their_published_names_and_keep_their_other_settings():
    names = ["preset=lhdff", "preset=cl4ac,encoder=cnn14", "m=2,preset=pre_bert", "preset=lhdff_x"]
    assert list(shown_names(sweep_of(dict.fromkeys(names, SCORES["a"]))).values()) == [
        *("LHDFF", "CL4AC, encoder=cnn14", "m=2, Pre-Bert", "preset=lhdff_x"),
    ]


def test_only_what_follows_tex_is_latex_and_only_in_latex():
    labels = [("a", r"50% $x$ \b vortex: m=4,k=2"), ("b", r"Ours, λ=1 tex:Ours ($\lambda{=}1$)")]
    made = prepare_report(with_labels([sweep_of()], labels), Options())
    table = bare_tabular(paper_tables(made)[0])
    assert r"50\% $\$$x$\$$ $\backslash$b vortex: m=4,k=2 (baseline)" in table
    assert r"{Ours ($\lambda{=}1$)} & 3" in table
    assert "Ours, λ=1" in as_markdown(made) and "lambda" not in as_markdown(made)


@pytest.mark.parametrize(
    ("label", "said"),
    [
        (" ", "no plain name"),
        (r"tex:\cite{x}", "no plain name"),
        (r"a tex:\textbf{x", "braces that do not match"),
        ("a tex:}{", "braces that do not match"),
        ("a tex:$x", "not closed"),
        ("a tex:50%", "a bare %"),
        ("a tex:\textbf{x}", "raw string"),
    ],
)
def test_a_label_that_would_break_the_paper_is_refused(label, said):
    with pytest.raises(InputError, match=re.escape(said)):
        with_labels([sweep_of()], [("a", label)])


def test_a_caption_has_the_readers_caveats_and_none_of_the_operators_notes():
    lacks = {"spice": "CoreNLP is missing; run `aac fetch spice`"}
    failed = row("d", 0, None, state="failed")
    notes = ["m has no effect on any configuration of this sweep.", "Clips are left out: silent."]
    sweep = dataclasses.replace(sweep_of(extra=[failed], unavailable=lacks), notes=notes)
    made = Report([analyse(sweep, Options())])
    said = " ".join(map(caption, paper_tables(made)))
    assert "Failed, and left out: d seed 0." in said and "Clips are left out" in said
    assert said.startswith(r"Test scores, mean $\pm$ std (synthetic data).")
    for hint in ("aac fetch", "runs.csv", "no effect"):
        assert hint not in said and hint in as_markdown(made)


@pytest.mark.parametrize(
    ("note", "kept"),
    [
        ("Some runs end within their warm-up; train.warmup_epochs shortens it.", 34),
        ("a: Published rows are left out: the test clips are not those of clotho.", 0),
        ("Only those with file=a.yaml are reported.", 41),
        ("That is a default. encoder.lr sets it.", 18),
        (
            "It may have been trained on evaluation clips. Train that run again to check.",
            45,
        ),
        ("Columns of r.csv that were not read: x. --metrics takes one of them as a metric.", 0),
        ("No setting names a corpus, so corpus is an axis. --set corpus=NAME trains on one.", 0),
        (
            "Left out: 2 matching clips of a. If equal ids in the `id` column are not, rename it.",
            32,
        ),
        ("Clotho's official splits are kept as published, with 5 clips that match (by id).", 80),
    ],
)
def test_a_stored_note_keeps_what_a_reader_must_know(note, kept):
    assert stored_note(note) == note and stored_note(note).paper.rstrip(".") == note[:kept].rstrip(
        "."
    )


def test_size_and_speed_have_one_unit_for_each_column():
    def costs(scale):
        sizes = {"trained_parameters": 2e6 * scale, "total_parameters": 3e7 * scale}
        return sizes | {"train_seconds": 90 * scale, "clip_seconds": 0.0125 * scale}

    rows = [row("a", 0, 0.1, cost=costs(1)), row("a", 1, 0.2, cost=costs(3))]
    table = stacked(
        efficiency_parts([analysis_of({}, [*rows, row("b", 0, 0.1, cost={"train_seconds": 6})])])
    )
    assert table.header[1:] == [
        *("trained parameters (M)", "total parameters (M)"),
        *("training (s)", "inference (ms per clip)"),
    ]
    assert [cells[1:] for cells in texts(table)] == [
        ["4.0", "60.0", "180.0", "25.0"],
        ["–", "–", "6.0", "–"],
    ]


def test_the_methods_say_what_the_runs_record_and_no_more():
    signature = "scorer:aac-sweep|version:7|tokenizer:ptb|clips:1045"
    ours = sweep_of(signature=signature, code={"torch": "2.9"})
    said = methods([analyse(dataclasses.replace(ours, test_set="clotho"), Options(test="welch"))])
    for part in (
        *("3 random seeds (0, 1, 2)", "the 1,045 test clips of clotho", "two-sided Welch's"),
        *("Holm-adjusted over each metric's 2 comparisons", "version 7 of aac-sweep's scorer"),
        *("PyTorch 2.9 on the CPU in fp32", "synthetic data"),
    ):
        assert part in said
    theirs = methods([analyse(sweep_of(device="", precision=""), Options(correction="none"))])
    assert "not adjusted" in theirs and not re.search("scorer|METEOR|PyTorch|CPU", theirs)


def test_a_few_trained_parameters_do_not_print_as_zero():
    cost = {"trained_parameters": 3e4, "total_parameters": 2e8}
    table = stacked(efficiency_parts([analysis_of({}, [row("a", 0, 0.1, cost=cost)])]))
    assert table.header[1:] == ["trained parameters (k)", "total parameters (M)"]
    assert texts(table) == [["a", "30.0", "200.0"]]


def test_a_mean_that_lacks_a_seed_is_never_bold():
    table = main_table(analysis_of(SCORES | {"lucky": [0.9, None, None]}))
    assert bold(table) == [("c", "0.403")]


def test_a_plain_report_leaves_the_papers_tables_alone(tmp_path, capsys):
    (tmp_path / "r.csv").write_text("config,seed,cider\na,0,0.1\nb,0,0.2")
    for flags in (["--label", "b", "Mine"], []):
        report(capsys, "--from-csv", tmp_path / "r.csv", "--root", tmp_path, *flags)
    assert "Mine" in (tmp_path / "reports/r/paper/tables/scores.tex").read_text()
    assert "Mine" not in (tmp_path / "reports/r/tables/scores.tex").read_text()


def test_the_methods_name_a_filter_another_corpus_and_runs_that_are_missing():
    sweep = dataclasses.replace(sweep_of({}, m_lambda_rows()), other_corpus={"lambda=0": "far"})
    (narrow,) = filtered([sweep], ["m=2"])
    said = methods([analyse(narrow, Options())])
    assert "Only 3 of the sweep's 5" in said and "best of the reported" in said and "(far)" in said
    assert "was planned with 3" in methods([analysis_of(SCORES | {"d": [None] * 3})])
