"""The report's tables as cells of plain text, before any one form's markup."""

from aac.reports.layout.scores import main_table

__all__ = ["main_table"]
