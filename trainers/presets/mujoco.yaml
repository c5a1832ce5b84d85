"*":
  ppo: {lr: 6e-4}
  a2c: {entropy: 0, rollout: 16, gae_lambda: 0.95, lr: 5e-4}
HalfCheetah-*:
  a2c: {log_std: -1.3}  # with more noise, it settles for a gait that scores about 1,400
Swimmer-*:
  gamma: 0.9999  # a stroke pays off late
