"""Measurements of speed and memory. `python -m benchmarks` compares with a plain script."""
