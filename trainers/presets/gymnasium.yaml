CartPole-*:
  frames: 2e5
"MiniGrid-*": &grid
  normalize: false  # the view is one-hot, and a rare sight would become a huge number
  ppo: {entropy: 0.01, epochs: 4, lr: 1e-3}
"BabyAI-*": *grid
BipedalWalker-*:
  frames: 5e6
  rollout: 512  # falls are rare, and an update should see several
  gamma: 0.995
  log_std: -0.2
  reward_clip: 20  # the 100 that a fall costs would drown what walking earns
  ppo: {lr: 4e-4, epochs: 8}
CarRacing-*:
  frames: 1.2e5
  action_repeat: 6
  idle_steps: 48  # a car that has left the road learns nothing there
  grayscale: true
  resize: [48, 48]
  frame_stack: 2
  copies: 4
  batch_size: 64
  hidden: [256]
  rollout: 256
  distribution: beta
  gamma: 0.98  # with a shorter view, speed pays for the crash at the next bend
  gae_lambda: 0.9
  log_std: -0.6
  reward_clip: 30
  ppo: {epochs: 6, kl_stop: 0.06}
