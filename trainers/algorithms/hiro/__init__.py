"""Hierarchical learning with off-policy correction."""
