"*":
  frames: 3e6
  copies: 64
  gamma: 0.95
  activation: swish
  hidden: [128, 128]
  critic_only: [privileged]
  eval_frequency: 1e6
  on_policy: {rollout: 64, batch_size: 512, epochs: 4, gae_lambda: 0.85, log_std: -2.3}
  ppo: {lr: 1e-4, critic_lr: 5e-4, adapt_kl: 0.03}
