"""Summary of a data set's content, as text and as a plot."""
