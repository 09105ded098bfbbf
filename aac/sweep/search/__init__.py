"""Look for the best settings on one seed, then confirm them on others."""
