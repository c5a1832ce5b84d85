"""Soft Q imitation learning, and AdRIL."""
