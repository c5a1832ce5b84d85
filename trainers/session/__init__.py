"""A run from start to finish: its config, loop, checkpoints, reports and tests."""
