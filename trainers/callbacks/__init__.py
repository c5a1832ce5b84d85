"""Everything that a run does besides learning: checkpoints, logs, videos, and users' callbacks."""
