# Humanoid-v5 for four times its preset's budget. Larger rollouts start slower, and end faster.
frames: 2e7
copies: 64
batch_size: 1024
epochs: 5
gamma: 0.98
clip: 0.2
clip_each: true
adapt_kl: 0.08
entropy: 0.002
