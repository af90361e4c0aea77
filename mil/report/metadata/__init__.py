"""Display names, order and published results of methods and data sets."""
