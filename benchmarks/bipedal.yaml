frames: 6e6
reward_bonus: benchmarks/bipedal.py:Effort
entropy_end: 0
