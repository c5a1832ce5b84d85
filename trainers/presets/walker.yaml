"*":
  frames: 2.3e6
  gamma: 0.97
  hidden: [128, 128]
  reward_clip: 10  # the goal's 1000 would swamp the reward for walking, about 0.1 per step
  anneal: false  # the gait is still improving fast when the budget ends
  on_policy:
    rollout: 128
    batch_size: 512
    epochs: 4  # with the usual 10, 39 actions move so far in an update that the walkers only dive
    gae_lambda: 0.9
    log_std: -1.2
  off_policy: {updates_per_frame: 0.1}
  ppo: {lr: 1e-4, critic_lr: 5e-4, adapt_kl: 0.04}
  trpo: {lr: 5e-4, max_kl: 0.03}
  npg: {lr: 5e-4, max_kl: 0.03}
  vpg: {lr: 1e-3, critic_lr: 5e-4}
  a2c: {rollout: 16, epochs: 1, batch_size: 65536, entropy: 0}
  vmpo: {lr: 3e-4, critic_lr: 5e-4, max_kl: 0.04}
