"""Stored results: aggregation of fold records, run directories, collections, and validated reading."""
