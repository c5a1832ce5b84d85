CartPole-*:
  frames: 2e5
"MiniGrid-*": &grid
  normalize: false  # the view is one-hot, and a rare sight would become a huge number
  ppo: {entropy: 0.01, epochs: 4, lr: 1e-3}
"BabyAI-*": *grid
BipedalWalker-*:
  frames: 4e6
  rollout: 256
  ppo: {lr: 6e-4, epochs: 6}
