"""Environments that a program gives as objects: makers, instances and vector environments."""
