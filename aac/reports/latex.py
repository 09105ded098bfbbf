"""Tables for a paper: each as a bare `tabular` with its caption, and all as floats in one file."""

import re
from collections.abc import Iterator, Sequence

from aac.reports.latex_text import latex_text
from aac.reports.layout.blocks import Part, stacked
from aac.reports.layout.long_names import label_letters, with_axis_columns, with_label_notes
from aac.reports.layout.report import Report
from aac.reports.layout.table import Cell, Table
from aac.reports.layout.wording import with_symbols

_ROWS_PER_PAGE = 40
# LaTeX holds back only so many floats before it gives up.
_FLOATS_AT_ONCE = 30
# A table of more columns spans both columns of a two-column paper.
_NARROW = 5
# A table of more columns is set tightly, with each ± as a subscript, to fit a two-column page.
_ROOMY = 7
# A longer name takes several lines, so that no table outgrows what TeX can measure.
_LONGEST_CELL = 150
_HEADINGS = {"configuration": "Model"}

_OPENING = r"""% Compile this file with pdflatex, \input it, or copy any table from it.
% The tables need \usepackage{booktabs}; with graphicx, wide ones shrink to fit.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\aacopen{}\def\aacclose{}
\else
  \def\aacopen{\documentclass{article}\usepackage[margin=18mm]{geometry}
    \usepackage{booktabs,graphicx}\begin{document}}
  \def\aacclose{\end{document}}
\fi
\aacopen
\providecommand{\resizebox}[3]{#3}
"""


def paper_tables(report: Report) -> list[Table]:
    """With short names, and without the notes that are for whoever runs the sweep."""
    letters, tables = label_letters(report.analyses), []
    for parts in report.written:
        own = [Part(each, with_label_notes(each, t.for_paper(), letters)) for each, t in parts]
        tables += [table] if (table := stacked(with_axis_columns(own))).rows else []
    return tables


def as_latex(tables: Sequence[Table], sweep: str) -> str:
    """The file compiles alone, and also under `\\input`."""
    pages = (table.headed(range(0, len(table.rows), _ROWS_PER_PAGE)) for table in tables)
    floats = [each for table in pages for each in _floats(table, sweep)]
    for place in reversed(range(_FLOATS_AT_ONCE, len(floats), _FLOATS_AT_ONCE)):
        floats.insert(place, "\\clearpage\n")
    return "\n".join([_OPENING, *floats, "\\aacclose\n"])


def bare_tabular(table: Table) -> str:
    """The last `%` keeps a space from following it, which would put it off centre."""
    return _tabular(table.headed(), range(len(table.rows))) + "%\n"


def caption(table: Table) -> str:
    return " ".join([f"{prose(table.title)}.", *map(prose, table.notes)]) + "%\n"


def prose(text: str) -> str:
    return latex_text(re.sub(r"`([^`]+)`", r"‘\1’", with_symbols(text)))


def _floats(table: Table, sweep: str) -> Iterator[str]:
    kind = "table*" if len(table.header) > _NARROW else "table"
    label = re.sub(r"[^A-Za-z0-9]+", "-", f"{sweep}-{table.key}").strip("-")
    for start in range(0, len(table.rows), _ROWS_PER_PAGE):
        title = prose(table.title) + (", continued." if start else f".\\label{{tab:{label}}}")
        end = min(start + _ROWS_PER_PAGE, len(table.rows))
        notes = " ".join(map(prose, table.notes)) if end == len(table.rows) else ""
        lines = [
            f"\\begin{{{kind}}}[!tp]",
            "\\centering",
            f"\\caption{{{title}}}",
            "\\smallskip\\footnotesize\\setlength{\\tabcolsep}{6pt}",
            f"\\sbox0{{{_tabular(table, range(start, end))}}}",
            "\\ifdim\\wd0>\\linewidth\\resizebox{\\linewidth}{!}{\\usebox0}\\else\\usebox0\\fi",
            notes and f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize {notes}}}",
            f"\\end{{{kind}}}",
        ]
        yield "\n".join(filter(None, lines)) + "\n"


def _tabular(table: Table, rows: range) -> str:
    sides = ("l" * table.text_columns).ljust(len(table.header), "c" if table.legend else "r")
    tight = len(sides) > _ROOMY and any(cell.spread for row in table.rows for cell in row)
    columns = "@{}" + "@{\\hspace{0.6em}}".join(sides) + "@{}" if tight else sides
    words = (_short(_HEADINGS.get(text, text)) for text in table.header)
    header = [
        f"\\multicolumn{{1}}{{{'@{}c@{}' if tight else 'c'}}}{{{text}}}"
        if index >= table.text_columns
        and any(row[index].spread for row in table.rows if row[index:])
        else text
        for index, text in enumerate(words)
    ]
    body = (
        (_rule(table, index) if index > rows.start else "") + _row(table.rows[index], table, tight)
        for index in rows
    )
    opening = [f"\\begin{{tabular}}{{{columns}}}", "\\toprule", " & ".join(header) + " \\\\"]
    return "\n".join([*opening, "\\midrule", *body, "\\bottomrule", "\\end{tabular}"])


def _rule(table: Table, index: int) -> str:
    """That above a row. Inside a test set's block it leaves out the column that names the block."""
    if table.blocks and index in table.rules:
        return f"\\cmidrule{{2-{len(table.header)}}}\n"
    return "\\midrule\n" if index in table.rules or index in table.blocks else ""


def _row(row: Sequence[Cell], table: Table, tight: bool) -> str:
    cells = [
        _score(cell, "" if table.legend else table.filler(cell, index), tight)
        if index >= table.text_columns
        else _name(cell)
        for index, cell in enumerate(row)
    ]
    if (span := len(table.header) - len(row) + 1) > 1:
        cells[-1] = f"\\multicolumn{{{span}}}{{c}}{{{cells[-1]}}}"
    return " & ".join(cells) + " \\\\"


def _name(cell: Cell) -> str:
    """A user's label prints as it was written. Only what follows its `tex:` is LaTeX."""

    def escaped(text: str) -> str:
        words = _short(with_symbols(text) if cell.is_name else text)
        return " " * text.startswith(" ") + words + " " * (text.endswith(" ") and bool(words))

    pieces, rest = list[str](), cell.text
    for label in cell.labels:
        before, found, after = rest.partition(label.text)
        if found:
            written = f"{{{label.latex}}}" if label.latex else _short(label.text)
            pieces, rest = [*pieces, escaped(before), written], after
    return "".join([*pieces, escaped(rest)])


def _score(cell: Cell, filler: str, tight: bool) -> str:
    mean = latex_text(cell.text.removesuffix(cell.spread).replace("-", "−"))
    mean = f"\\textbf{{{mean}}}" if cell.bold else mean
    mark = f"\\rlap{{{latex_text(cell.mark)}}}" if cell.mark else ""
    padding = f"\\phantom{{{_spread(filler, tight)}}}" if filler else ""
    # The star stands above a subscript, and so takes no room.
    spread = _spread(cell.spread, tight)
    return mean + (mark + spread if tight else spread + mark) + padding


def _spread(spread: str, tight: bool) -> str:
    if not spread:
        return ""
    if tight:
        return f"\\textsubscript{{{latex_text(spread.replace(' ± 0.', '±.').replace(' ± ', '±'))}}}"
    thin = "\\,".join(map(latex_text, spread.split(" ")))
    return f"{{\\scriptsize {thin}}}"


def _short(text: str) -> str:
    if len(text) <= _LONGEST_CELL:
        return latex_text(text)
    parts = (text[start : start + _LONGEST_CELL] for start in range(0, len(text), _LONGEST_CELL))
    return "\\shortstack[l]{" + "\\\\".join(map(latex_text, parts)) + "}"
