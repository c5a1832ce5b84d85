CartPole-*:
  frames: 2e5
Pendulum-*:
  off_policy: {hidden: [64, 64], gamma: 0.98, batch_size: 128, updates_per_frame: 0.5}
  gail: {gamma: 0.9, lr: 1e-3}
  sqil: {gamma: 0.9, tau: 0.005, lr: 1e-3}  # or the policy loses what it has learned
HalfCheetahBulletEnv-*:
  sqil: {copies: 2, normalize: false}
"MiniGrid-*": &grid
  normalize: false  # observations are one-hot, so a rare feature would become a huge number
  ppo: {entropy: 0.01, epochs: 4, lr: 1e-3}
"BabyAI-*": *grid
BipedalWalker-*:
  frames: 4e6
  on_policy:
    hidden: [128, 128]
    rollout: 256  # falls are rare, and an update should see several
    gae_lambda: 0.9
    log_std: -0.2
    # A fall costs 100. Unclipped from the start, that teaches a slow shuffle. Always clipped, it
    # teaches a reckless run. So the clip is relaxed over the budget.
    reward_clip: 2
    reward_clip_end: 1000
  ppo: {lr: 4e-4, epochs: 5, entropy: 0.003}
CarRacing-*:
  frames: 4e5
  action_repeat: 6
  idle_steps: 48  # a car that has left the road learns nothing there
  grayscale: true
  resize: [48, 48]
  frame_stack: 2
  copies: 8
  batch_size: 128
  hidden: [256]
  gamma: 0.98
  reward_clip: 5  # two tiles per decision finish the lap in time, so more speed earns nothing
  on_policy: {rollout: 256, distribution: beta, gae_lambda: 0.9, log_std: -0.6}
  ppo: {lr: 3e-4, epochs: 6, kl_stop: 0.06}
"EnvPool/Atari": &atari
  frames: 1e7
  copies: 8
  hidden: [512]
  reward_clip: 1
  on_policy: {sample: true}  # a greedy policy may never press fire, and so never start
  ppo: {lr: 2.5e-4, epochs: 4, clip: 0.1, entropy: 0.01}
  off_policy:
    buffer_size: 1e6
    prefill_steps: 20000
    batch_size: 32
    lr: 1e-4
    updates_per_frame: 0.25
    save_frequency: 50000  # a full buffer takes 7 GB to write
  dqn: &q {target_period: 1000, epsilon: 0.01, epsilon_frames: 2.5e5}
  ddqn: *q
  dddqn: *q
  qrdqn: *q
  iqn: *q
  c51: {<<: *q, support: [-10, 10]}
  rainbow: {target_period: 1000, support: [-10, 10]}
"ALE/*": &ale {<<: *atari, atari_preprocessing: true, frame_stack: 4}
"ale_py:ALE/*": *ale
"*NoFrameskip-v*": *ale
"mpe2.*":
  frames: 2e5
  gamma: 0.9
  off_policy: {hidden: [64, 64], updates_per_frame: 0.04, rollout: 4, epsilon_frames: 50000}
  ppo: {lr: 1e-3, epochs: 4, rollout: 50, entropy: 0.01}
"pettingzoo.classic.tictactoe*": &board
  frames: 4e5
  copies: 64
  self_play: true
  normalize: false  # a rare piece would become a huge number
  hidden: [128, 128]
  # Much entropy keeps the opponents making the odd moves that a policy must also answer.
  ppo: {rollout: 32, epochs: 4, lr: 2e-3, entropy: 0.2}
"pettingzoo.classic.connect_four*":
  <<: *board
  frames: 1e6
  hidden: [256, 128]
  gamma: 0.8  # a game is decided by its last few moves, and the earlier ones add noise
  ppo: {rollout: 32, epochs: 4, lr: 1.5e-3, entropy: 0.3, gae_lambda: 0.5}
