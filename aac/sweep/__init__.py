"""Grids and searches, the plan, a sweep file's flags, and running the plan on Ray."""
