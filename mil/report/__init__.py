"""Tables, statistics and figures, built from stored results."""
