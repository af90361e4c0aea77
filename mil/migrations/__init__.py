"""Conversion of model files and results from earlier format versions. No other package handles an old format."""
