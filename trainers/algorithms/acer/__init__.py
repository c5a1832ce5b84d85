"""ACER: an actor-critic that learns from replayed sequences."""
