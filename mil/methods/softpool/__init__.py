"""A linear instance score with log-mean-exp pooling, for every target type."""
