"*":
  off_policy: {copies: 4}  # with more, an episode would span many thousands of updates
  ppo: {lr: 6e-4}
  trpo: {max_kl: 0.02, epochs: 5}
  npg: {max_kl: 0.02, epochs: 5}
  vpg: {epochs: 2}
  a2c: {entropy: 0, rollout: 16, gae_lambda: 0.95, lr: 5e-4}
HalfCheetah-*:
  a2c: &quiet {log_std: -1.3}  # with more noise, it settles for a gait that scores about 1,400
  acktr: *quiet
  ddpg: &quick {hidden: [128, 128], updates_per_frame: 0.5, gamma: 0.98, lr: 2e-3, prefill_steps: 5000}
  sac: {<<: *quick, n_step: 1}
  td3: {<<: *quick, tau: 0.02}
Hopper-*:
  ppo: {gamma: 0.992, gae_lambda: 0.99, log_std: -0.8}
Walker2d-*:
  trpo: {gamma: 0.995}
  npg: {gamma: 0.995}
Ant-*:
  # With more noise, the control cost exceeds the survival reward, and it learns to fall.
  on_policy: {log_std: -1.2, gamma: 0.98, gae_lambda: 0.9}
  ppo: {lr: 3e-4, epochs: 5}
Swimmer-*:
  gamma: 0.9999  # a stroke is rewarded late
  on_policy: {gae_lambda: 0.99, rollout: 256, log_std: -0.3}
  ppo: {epochs: 6}
Reacher-*:
  gamma: 0.95
  on_policy: {log_std: -1.5}
Humanoid*:
  hidden: [256, 256]
  on_policy: {log_std: -1.1, gae_lambda: 0.9}
  ppo: {lr: 1e-4, critic_lr: 5e-4, adapt_kl: 0.04, epochs: 4, batch_size: 512, clip: 0.3}
Humanoid-*:
  frames: 5e6
  on_policy: {gamma: 0.97}
HumanoidStandup-*:
  frames: 1e6
