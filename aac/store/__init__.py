"""Keys, run folders and atomic writes."""
