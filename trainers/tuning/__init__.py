"""Searching for settings. Only `study` imports Optuna."""
