"""Significance tests, and the selection of runs that can be compared."""
