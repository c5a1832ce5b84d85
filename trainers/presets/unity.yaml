"*":
  copies: 1
  hidden: [128, 128]
  on_policy: {rollout: 256, batch_size: 512, epochs: 4}
  off_policy:
    updates_per_frame: 0.1  # a scene has many agents, and it waits for updates that fall behind
    reward_clip: auto
  ppo:
    frames: 3e6
    rollout: 128
    critic_lr: 5e-4
    # Scenes range from one action to dozens, and no one value of these suits them all.
    adapt_kl: auto
    log_std: auto
    gamma: auto
    gae_lambda: auto
    reward_clip: auto
    anneal: false  # the end of the budget is soon enough for shorter steps
    std_end: 0.25  # agents sample their actions in the finished game too
  a2c: {rollout: 16, epochs: 1, batch_size: 65536}
unity:  # the editor, where a run goes on until it is stopped
  frames: null
