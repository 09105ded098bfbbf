"""`tables.tex` under pdflatex, read back from the PDF."""

import shutil
import subprocess

import pytest

from aac.reports.analysis import Options
from aac.reports.latex import as_latex, paper_tables
from aac.reports.layout.report import Report
from aac.reports.publish import prepare_report
from tests.reports.made_up import AWKWARD, SCORES, analysis_of, blocks_of, m_lambda_rows, row

PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs}
\begin{document}Before.\input{tables}After.\end{document}"""


@pytest.fixture
def compiled(tmp_path):
    if missing := [name for name in ("pdflatex", "pdftotext") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("LaTeX's booktabs package is not installed")

    def text_of(source, paper=None):
        report = source if isinstance(source, Report) else Report([source])
        (tmp_path / "tables.tex").write_text(
            as_latex(paper_tables(report), report.name), encoding="ascii"
        )
        (tmp_path / "paper.tex").write_text(paper or "")
        name = "paper" if paper else "tables"
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", name]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=300)
        said = log.stdout.decode(errors="replace")
        assert log.returncode == 0, said
        assert paper or not [trouble for trouble in ("Overfull", "too large") if trouble in said], (
            said
        )
        read = ["pdftotext", "-layout", f"{name}.pdf", "-"]
        return " ".join(subprocess.check_output(read, cwd=tmp_path).decode().split())

    return text_of


def test_it_compiles_as_it_is_and_inside_a_paper(compiled):
    analysis = analysis_of({}, m_lambda_rows())
    alone, inside = compiled(analysis), compiled(analysis, PAPER)
    for text in (alone, inside):
        assert "M=4,λ=130.340±0.001*" in text.replace(" ", "") and "synthetic data" in text
    assert "Before" in inside and "After." in inside


def test_names_are_printed_and_not_obeyed(compiled):
    every = "".join(map(chr, [*range(1, 0x250), *range(0x370, 0x400), *range(0x2000, 0x2070)]))
    scores = dict.fromkeys([*AWKWARD, "*first", every], SCORES["a"])
    text = compiled(analysis_of(scores, [row("z", 0, 0.3, labels=["50% of_it"])]))
    for printed in ("λ=0.5, top", "100% & #1 {x} $5", "\\input{none}", "$\\nope$", "*first"):
        assert printed in text
    assert "[a] <script>" in text and '"d" --' in text and "[U+732B]" in text


def test_long_labels_become_letters_that_a_note_explains(compiled):
    labels = {
        "plain": ["encoder not pretrained"],
        "frozen": ["encoder frozen", "no SpecAugment on its stored outputs"],
        "both": ["encoder not pretrained", "encoder frozen"],
    }
    rows = [
        row(name, seed, 0.3 - place / 100 + seed / 50, labels=["tiny size", *labels[name]])
        for place, name in enumerate(labels)
        for seed in range(3)
    ]
    text = compiled(analysis_of({}, rows))
    for printed in ("plain (baseline, a)", "frozen (b, c)", "both (a, b) †"):
        assert printed in text
    assert "(a) encoder not pretrained; (b) encoder frozen; (c) no SpecAugment on its" in text
    short = compiled(analysis_of({}, [*rows[:3], row("other", 0, 0.3, labels=["tiny size"])]))
    assert "plain (baseline, encoder not pretrained)" in short and "(a)" not in short


def test_a_block_is_named_on_each_page_and_long_names_share_their_columns(compiled):
    def rows(corpus, size):
        axes = [{"corpus": corpus, "encoder": f"{'long' * 9}{n}"} for n in range(size)]
        names = [",".join(f"{k}={v}" for k, v in each.items()) for each in axes]
        return [row(name, 0, 0.5, axes=each) for name, each in zip(names, axes, strict=True)]

    blocks = blocks_of({"a&b": rows("a&b", 25), "c": rows("c", 20) + rows("d+e → c", 1)})
    text = compiled(prepare_report(blocks, Options())).replace("long", "")
    assert "Dataset corpus encoder note n CIDEr-D" in text and "a&b a&b 0 (baseline)" in text
    assert "CIDEr-D c c 15 1 0.500" in text and "d+e → c 0 1 0.500" in text


def test_a_large_grid_is_cut_into_pages(compiled):
    scores = {f"c{index}": [index / 2000, index / 1990] for index in range(1300)}
    text = compiled(analysis_of(scores))
    assert "c129920.651±0.002" in text.replace(" ", "") and text.count("continued") == 32
