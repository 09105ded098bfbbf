"""Tests, power, averages over a grid, resampled CIDEr-D, and a search's importances."""
