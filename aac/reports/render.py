"""Tables as terminal text and as Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len

from aac.reports.layout.blocks import stacked
from aac.reports.layout.report import Report
from aac.reports.layout.scores import BOLD
from aac.reports.layout.table import Cell, Table
from aac.reports.rows import heading

# An underscore inside a word is no markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_GAP = "  "
_LEGEND = "* is significant, and † was chosen on validation. The run called report has the notes."


def plain(text: str) -> str:
    """One line, without terminal control characters or bidirectional overrides."""
    text = " ".join(text.split())
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def as_text(report: Report, width: int | None, whole: bool = True) -> str:
    """With a `width`, prose is wrapped, and a wider table is cut between columns.

    Unless `whole`, it has only the answer and the main table.
    """

    def wrapped(texts: Sequence[str]) -> list[str]:
        if width is None:
            return list(map(plain, texts))
        wrapper = textwrap.TextWrapper(
            width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        return [wrapper.fill(plain(text)) for text in texts]

    blocks = [wrapped([report.name, report.setup, *_labels(report)]), wrapped(report.answer)]
    blocks.append(wrapped(report.verdict if whole else report.advice))
    for table in (
        stacked(parts).headed() for parts in (report.printed if whole else [report.main])
    ):
        grid = [*_grid(table, width)] if table.rows else []
        notes = [note for note in table.notes if not note.startswith(BOLD)]  # nothing is, here
        blocks.append([*wrapped([table.title]), *grid, *wrapped(notes)])
    if whole and report.methods:
        blocks.append(wrapped(["Methods", report.methods]))
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"


def as_markdown(report: Report) -> str:
    blocks = [f"# {_escape(report.name)}", _escape(report.setup), *_bold_labels(report)]
    blocks += [*map(_escape, report.answer), _bullets(report.verdict)]
    for table in (stacked(parts).headed() for parts in report.written):
        blocks += [f"## {_escape(table.title)}", markdown_table(table), _bullets(table.notes)]
    blocks += ["## Methods", _escape(report.methods)] if report.methods else []
    return _paragraphs(blocks)


def captioned_markdown(table: Table) -> str:
    return _paragraphs([markdown_table(table), _escape(f"{table.title}. {' '.join(table.notes)}")])


def summary_markdown(report: Report, most_bytes: int) -> str:
    """The answer and the main table, or as much of them as fits: fewer columns, then no table."""
    # MLflow shows only the first line until it is unfolded.
    table, opening = (
        stacked(report.main).headed(),
        [*map(_escape, report.answer), *_bold_labels(report)],
    )
    lead = heading(report.analyses[0].lead)
    kept = [i for i, text in enumerate(table.header) if i <= table.text_columns or text == lead]
    narrow = replace(
        table,
        header=[table.header[i] for i in kept],
        rows=[[r[i] for i in kept] for r in table.rows],
    )
    legend = _escape(f"{table.title}. {_LEGEND}")
    choices = [[*opening, markdown_table(each, False), legend] for each in (table, narrow)]
    fitting = (text for text in map(_paragraphs, choices) if len(text.encode()) <= most_bytes)
    return next(fitting, _paragraphs(opening))


def markdown_table(table: Table, aligned: bool = True) -> str:
    def written(cell: Cell) -> str:
        return f"**{_escape(cell.text)}**{_escape(cell.mark)}" if cell.bold else _escape(str(cell))

    if not table.rows:
        return ""
    texts = [list(map(_escape, table.header)), *(list(map(written, row)) for row in table.rows)]
    header, *rows = _padded(texts, table.text_columns, least=3) if aligned else texts
    rule = [
        "-" * max(2, cell_len(cell) - 1) + ("-" if index < table.text_columns else ":")
        for index, cell in enumerate(header)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _labels(report: Report) -> list[str]:
    return [f"Conditions: {', '.join(report.labels)}."] if report.labels else []


def _bold_labels(report: Report) -> list[str]:
    return [f"**{_escape(line)}**" for line in _labels(report)]


def _paragraphs(blocks: Sequence[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _grid(table: Table, width: int | None) -> Iterator[str]:
    hanging = [
        max((len(row[index].mark) for row in table.rows if index < len(row)), default=0)
        for index in range(len(table.header))
    ]
    texts = [[plain(text) + " " * room for text, room in zip(table.header, hanging, strict=True)]]
    texts += [
        [
            plain(cell.text) + cell.mark.ljust(hanging[index] + len(table.filler(cell, index)))
            for index, cell in enumerate(row)
        ]
        for row in table.rows
    ]
    padded = _padded(texts, table.text_columns)
    blocks = _blocks(list(map(cell_len, padded[0])), table.text_columns, width)
    # A rule inside a test set's block leaves out the column that names it.
    indent = cell_len(padded[0][0] + _GAP) if table.blocks else 0
    for number, columns in enumerate(blocks):
        header, *rows = (_GAP.join(row[index] for index in columns) for row in padded)
        rule = "-" * cell_len(header)
        yield from ["", header.rstrip()] if number else [header.rstrip()]
        for index, row in enumerate(rows):
            if index in table.blocks or not index:
                yield rule
            elif index in table.rules:
                yield rule[indent:].rjust(len(rule))
            yield row.rstrip()


def _blocks(widths: Sequence[int], text_columns: int, most: int | None) -> list[list[int]]:
    """The columns of each part of a table. Every part repeats the names."""
    blocks = [list(range(text_columns))]
    for index in range(text_columns, len(widths)):
        needed = sum(widths[column] + len(_GAP) for column in blocks[-1]) + widths[index]
        if most and needed > most and len(blocks[-1]) > text_columns + 1:
            blocks.append(list(range(text_columns)))
        blocks[-1].append(index)
    return blocks


def _padded(rows: list[list[str]], text_columns: int, least: int = 1) -> list[list[str]]:
    rows = [row + [""] * (len(rows[0]) - len(row)) for row in rows]
    widths = [max(least, *map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(index: int, text: str) -> str:
        room = " " * (widths[index] - cell_len(text))
        return text + room if index < text_columns else room + text

    return [[pad(index, text) for index, text in enumerate(row)] for row in rows]


def _bullets(texts: Sequence[str]) -> str:
    return "\n".join(f"- {_escape(text)}" for text in texts)


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(text))
