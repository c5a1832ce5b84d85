"*":
  copies: 1
  hidden: [128, 128]
  on_policy: {rollout: 256, batch_size: 512, epochs: 4}
  off_policy: {updates_per_frame: 0.1}  # a scene has many agents, and it waits for updates that fall behind
  # Scenes range from one action to dozens, and no one learning rate suits them all.
  ppo: {adapt_kl: 0.02}
  a2c: {rollout: 16, epochs: 1, batch_size: 65536}
unity:  # the editor, where a run goes on until it is stopped
  frames: null
