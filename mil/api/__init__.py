"""The Python API: `mil.compare`, `mil.fit` and the functions that the command line shares with them."""
