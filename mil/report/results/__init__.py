"""Loading, filtering and arranging stored runs."""
