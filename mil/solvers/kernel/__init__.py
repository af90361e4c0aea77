"""The cached kernel matrix and the dual solver shared by the kernel methods."""
