"""Fold generation and grid search. No module here imports an estimator."""
