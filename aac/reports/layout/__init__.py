"""The report's tables as cells of plain text, before any one form's markup."""
