"""Methods that estimate the likelihood ratio of each instance."""
