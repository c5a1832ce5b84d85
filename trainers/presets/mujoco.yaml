"*":
  ppo: {lr: 6e-4}
  # With more noise or shorter rollouts, A2C teaches the cheetah to scoot along on its back.
  a2c: {entropy: 0, rollout: 16, gae_lambda: 0.95, lr: 5e-4, log_std: -1.3}
Swimmer-*:
  gamma: 0.9999  # a stroke pays off late
