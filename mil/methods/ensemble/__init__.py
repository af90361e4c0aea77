"""The stacking ensembles of `method=auto`."""
