"""Metric definitions and confidence intervals."""
