"""Statistics and their rendering."""
