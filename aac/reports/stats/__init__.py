"""Tests, power, averages over a grid, and the bootstrap, on plain arrays."""
