"""From a sweep's results to its statistics, tables, figures and files."""
