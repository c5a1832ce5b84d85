# What --tune searches without --space, in the format of a --space file. An algorithm's section
# adds to its family's, and null takes a setting out. Users' algorithms get their family's.
on_policy:
  lr: {low: 1e-4, high: 1e-2, log: true}
  gamma: &gamma [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  gae_lambda: [0.8, 0.9, 0.95, 0.98]
  rollout: [16, 32, 64, 128, 256]
off_policy:
  lr: {low: 1e-4, high: 3e-3, log: true}
  gamma: *gamma
  n_step: [1, 3, 5, 8]
  batch_size: [64, 128, 256]
offline:
  lr: {low: 1e-4, high: 3e-3, log: true}
  batch_size: [64, 128, 256, 512]
  hidden: [[64, 64], [128, 128], [256, 256]]

ppo: &ppo
  lr: {low: 1e-4, high: 3e-3, log: true}
  epochs: [3, 5, 10, 20]
  entropy: &entropy [0, 0.001, 0.003, 0.01, 0.03]
gail:
  gail_lr: {low: 1e-4, high: 3e-3, log: true}
trpo: &natural
  lr: null  # which is only the critic's
  max_kl: {low: 0.003, high: 0.1, log: true}
npg: *natural
vpg: {entropy: *entropy}
a2c: &short_rollouts
  rollout: [5, 8, 16, 32, 64]
  gae_lambda: [0.9, 0.95, 1]
  entropy: *entropy
acktr:
  lr: null  # max_kl sets the size of most steps
  max_kl: {low: 0.0005, high: 0.03, log: true}
  rollout: [8, 16, 32, 64]
  entropy: *entropy
vmpo:
  lr: {low: 1e-4, high: 3e-3, log: true}
  max_kl: {low: 0.005, high: 0.1, log: true}

oc:
  <<: *short_rollouts
  gae_lambda: [0, 0.5, 0.9]
  options: &options [2, 4, 8]
aoc: {<<: *short_rollouts, options: *options}
ppoc: &ppoc {<<: *ppo, options: *options}
ioc: *ppoc

qs:
  lr: {low: 0.02, high: 0.8, log: true}
  batch_size: null
  epsilon: {low: 0.01, high: 0.3, log: true}
dqn: &dqn
  target_period: &period [30, 100, 300, 1000]
  epsilon_frames: [2000, 5000, 20000, 50000]
ddqn: *dqn
dddqn: *dqn
c51: *dqn
qrdqn: *dqn
iqn: *dqn
bootstrappeddqn: *dqn
darqn: *dqn
apex: {target_period: *period}
r2d2: {target_period: *period}
rainbow: {target_period: *period}
sql: &soft
  target_period: *period
  alpha: {low: 0.005, high: 0.5, log: true}
maxsqn: *soft

ac:
  tau: &tau [0.005, 0.01, 0.02, 0.05]
  entropy: *entropy
acer:
  n_step: null
  entropy: *entropy
dpg: &dpg
  action_noise: &noise {low: 0.05, high: 0.5, log: true}
ddpg: &ddpg {tau: *tau, action_noise: *noise}
pd_ddpg: *ddpg
td3: *ddpg
hiro: {tau: *tau, action_noise: *noise, goal_steps: [5, 10, 20]}
ma_dpg: *dpg
ma_ddpg: *ddpg
ma_td3: *ddpg
sac: &sac
  tau: *tau
  alpha: {low: 0.002, high: 0.1, log: true}
sac_v: *sac
tac: *sac
curl: *sac
xqc: *sac
td7: {action_noise: *noise}

sqil:
  alpha: {low: 0.02, high: 1, log: true}
adril:
  round_frames: [500, 1250, 5000]
advil:
  lr: {low: 5e-6, high: 1e-4, log: true}
  critic_lr: {low: 3e-4, high: 1e-2, log: true}
