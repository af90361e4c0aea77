"""Solvers for linear models on explicit features."""
