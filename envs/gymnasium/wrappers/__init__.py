"""Wrappers that keep statistics from one episode to the next, such as NormalizeObservation."""
