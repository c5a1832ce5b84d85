frames: 1.5e5
hidden: [64, 64]
batch_size: 128
updates_per_frame: 0.1
rollout: 10
prefill_steps: 10000
reward_scale: 0.01
tau: 0.02
action_noise: 0.3
hiro:
  goal_columns: [0, 1]
  goal_range: [10]
