"""Anything that steps, turned into batches."""
