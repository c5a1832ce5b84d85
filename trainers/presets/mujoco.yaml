"*":
  ppo: {lr: 6e-4}
  a2c: {entropy: 0}
Swimmer-*:
  gamma: 0.9999  # a stroke pays off late
