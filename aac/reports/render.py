"""Tables as terminal text and as Markdown."""

import re
from collections.abc import Sequence

from aac.reports.layout import Table

# An underscore inside a word is no markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def as_text(title: str, subtitle: str, tables: Sequence[Table]) -> str:
    blocks = [f"{title}\n{subtitle}"]
    for table in tables:
        lines = [table.title]
        if table.rows:
            header, *rows = [
                "  ".join(row).rstrip() for row in _padded([table.header, *table.rows])
            ]
            lines += [header, "-" * max(map(len, [header, *rows])), *rows]
        blocks.append("\n".join([*lines, *table.notes]))
    return "\n\n".join(blocks) + "\n"


def as_markdown(title: str, subtitle: str, tables: Sequence[Table]) -> str:
    blocks = [f"# {_escape(title)}", _escape(subtitle)]
    for table in tables:
        blocks.append(f"## {_escape(table.title)}")
        if table.rows:
            escaped = [list(map(_escape, row)) for row in [table.header, *table.rows]]
            header, *rows = _padded(escaped, least=3)
            rule = ["-" * len(cell) for cell in header]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows]))
        blocks.append("\n".join(f"- {_escape(note)}" for note in table.notes))
    return "\n\n".join(blocks) + "\n"


def _padded(rows: list[list[str]], least: int = 1) -> list[list[str]]:
    widths = [max(least, *map(len, column)) for column in zip(*rows, strict=True)]
    return [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
