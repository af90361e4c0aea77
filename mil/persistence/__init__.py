"""Fitted models and model files."""
