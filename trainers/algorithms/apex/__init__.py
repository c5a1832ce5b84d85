"""Ape-X: DQN with many actors, each with its own exploration rate."""
