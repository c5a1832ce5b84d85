"""What a run does besides learning: checkpoints, logs, videos and progress."""
