frames: 6e6
reward_bonus: benchmarks/bipedal.py:Effort
entropy: 0.003
entropy_end: 0
