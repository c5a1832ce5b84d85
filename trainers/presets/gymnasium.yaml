CartPole-*:
  frames: 2e5
