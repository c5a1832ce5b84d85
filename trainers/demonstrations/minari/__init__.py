"""Minari's datasets, read without Minari, whose loader imports what a dataset names."""
