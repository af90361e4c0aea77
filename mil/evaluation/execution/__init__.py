"""Computation of outer folds, locally or on a cluster, and the keys and cache that make it resumable."""
