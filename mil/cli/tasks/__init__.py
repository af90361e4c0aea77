"""One module per task, each with a function `run`."""
