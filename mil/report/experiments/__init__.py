"""Sections for the experiments beyond the paper: leaderboards, the witness benchmark and later methods."""
