"*":
  frames: 4e6
  copies: 64
  gamma: 0.96
  hidden: [128, 128]
  activation: swish
  anneal: false
  eval_frequency: 1e6
  on_policy: {rollout: 64, batch_size: 512, epochs: 4, gae_lambda: 0.9, log_std: -1.6}
  ppo: {lr: 1e-4, critic_lr: 5e-4, adapt_kl: 0.07, clip: 0.3, epochs: 5, std_end: 0.5}
