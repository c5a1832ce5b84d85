CartPole-*:
  frames: 2e5
"MiniGrid-*": &grid
  normalize: false  # the view is one-hot, and a rare sight would become a huge number
  ppo: {entropy: 0.01, epochs: 4, lr: 1e-3}
"BabyAI-*": *grid
BipedalWalker-*:
  frames: 2e6
  log_std: -0.2
  reward_clip: 3  # the 100 that a fall costs would drown what walking earns
  ppo: {lr: 4e-4, epochs: 8}
CarRacing-*:
  frames: 1e5
  action_repeat: 6
  idle_steps: 8  # a car that has left the road learns nothing there
  grayscale: true
  resize: [48, 48]
  frame_stack: 2
  copies: 4
  batch_size: 64
  hidden: [256]
  gamma: 0.93
  gae_lambda: 0.9
  log_std: -0.6
  reward_clip: 30
  ppo: {epochs: 8, adapt_kl: 0.03}
