"""A report's main table in a two-column IEEE paper."""

import re
import shutil
import subprocess

import pytest

_PAPER = r"""\documentclass[conference]{IEEEtran}\usepackage{booktabs}
\begin{document}\input{methods}
\begin{table*}\centering\caption{\protect\input{tables/scores.caption.tex}}
\sbox0{\input{tables/scores}}\typeout{widths \the\wd0 \space \the\textwidth}\usebox0
\end{table*}
\begin{table*}\centering\input{tables/efficiency}\end{table*}
\end{document}"""


def needs_ieee():
    tools = all(map(shutil.which, ("pdflatex", "pdftotext", "kpsewhich")))
    if not tools or subprocess.run(["kpsewhich", "IEEEtran.cls"], capture_output=True).returncode:
        pytest.skip("pdflatex, pdftotext or LaTeX's IEEEtran class is not installed")


def compiled_paper(report, folder):
    """The PDF's lines, once the table has fitted the page at the class's own size."""
    needs_ieee()
    shutil.copytree(report, folder)
    (folder / "paper.tex").write_text(_PAPER)
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout
    table, page = map(float, re.search(r"widths ([\d.]+)pt +([\d.]+)pt", log.stdout).groups())
    assert table <= page == 516
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder).decode()
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
