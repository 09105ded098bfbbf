"""Where rows come from besides the run folders, and which of them a report takes."""
