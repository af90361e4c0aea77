"""Neural networks. Their estimators import PyTorch lazily, and all train through `trainer`."""
