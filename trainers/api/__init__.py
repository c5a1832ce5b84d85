"""The library's functions: `train`, `evaluate` and `load`."""
