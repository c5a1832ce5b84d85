"""Legged robots that learn to follow velocity commands."""
