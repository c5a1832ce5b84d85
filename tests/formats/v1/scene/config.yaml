version: 1                    # Of this format
algorithm: "ppo"              # What learns
env: "unity"                  # Where it learns
scene: null                   # The Unity scene's name
copies: 1                     # Copies of the environment
max_steps: null               # Cut episodes short at this many steps
seed: 0                       # Seed of the weights and of exploration
env_seed: null                # Seed of the environment, if not seed
frames: null                  # Stop after this many decisions
updates: 8                    # Stop after this many updates
episodes: null                # Stop after this many episodes
seconds: null                 # Stop after training for this long
target_score: null            # Stop at this mean of 100 returns
save_frequency: null          # Updates between checkpoints, or else 3 minutes
video_frequency: null         # Updates between videos, or else 10 minutes
video_seconds: 0.0            # Length of a video; 0 makes none
resampling_interval: null     # Resets between draws of --sampler
info: null                    # A note to keep with the run
rollout: 4                    # Steps per agent between updates
buffer_size: null             # Steps of all agents in a rollout, if not rollout
gamma: 0.99                   # Discount
gae_lambda: 0.95              # How far advantages trust rewards over the critic
hidden: [2]                   # Layer widths of the actor and critic
log_std: -0.7                 # Log of the first spread of continuous actions
normalize: true               # Standardize observations by their running moments
reward_clip: null             # Learn from rewards cut to this size
shaping: 1.0                  # Weight of the environment's hints, such as the Walker's gait
group_reward: 1.0             # Weight of the reward that an agent's group shares
lr: 0.0003                    # Adam's learning rate
critic_lr: null               # The critic's learning rate, if it is not lr
anneal: true                  # Lower learning rates in step with the budget
epochs: 1                     # Passes over each rollout
batch_size: 512               # Rows in a minibatch
max_grad_norm: 0.5            # Shorten Adam's gradients to this length
clip: 0.2                     # How far a probability ratio may gainfully leave 1
entropy: 0.0                  # Weight of the entropy bonus
adapt_kl: 0.02                # Steer lr so that an update has this KL
time_scale: 20.0              # Game seconds in a real second
target_frame_rate: -1         # Frames drawn a second; -1 is no limit
capture_frame_rate: 60        # Frames in a game second; 0 varies
quality: null                 # Quality level, if not the game's own
width: null                   # Of the window, in pixels
height: null                  # Of the window, in pixels
areas: 1                      # Copies that a Training Area Replicator makes
graphics: null                # Whether a build can draw; by default, for cameras
player_args: []               # More arguments for a build
restarts: 10                  # How often builds that die are started again
timeout: null                 # Seconds to wait for a silent player
behaviors:
  ppo:
    algorithm: ppo
    frames: null
    rollout: 4
    buffer_size: null
    gamma: 0.99
    gae_lambda: 0.95
    hidden:
    - 2
    log_std: -0.7
    normalize: true
    reward_clip: null
    shaping: 1.0
    group_reward: 1.0
    lr: 0.0003
    critic_lr: null
    anneal: true
    epochs: 1
    batch_size: 512
    max_grad_norm: 0.5
    clip: 0.2
    entropy: 0.0
    adapt_kl: 0.02
  trpo:
    algorithm: trpo
    frames: null
    rollout: 4
    buffer_size: null
    gamma: 0.99
    gae_lambda: 0.95
    hidden:
    - 2
    log_std: -0.7
    normalize: true
    reward_clip: null
    shaping: 1.0
    group_reward: 1.0
    lr: 0.001
    critic_lr: null
    anneal: true
    epochs: 1
    batch_size: 512
    max_grad_norm: 0.5
    max_kl: 0.01
    damping: 0.1
    cg_steps: 10
    search_steps: 10
    search_shrink: 0.8
  npg:
    algorithm: npg
    frames: null
    rollout: 4
    buffer_size: null
    gamma: 0.99
    gae_lambda: 0.95
    hidden:
    - 2
    log_std: -0.7
    normalize: true
    reward_clip: null
    shaping: 1.0
    group_reward: 1.0
    lr: 0.001
    critic_lr: null
    anneal: true
    epochs: 1
    batch_size: 512
    max_grad_norm: 0.5
    max_kl: 0.01
    damping: 0.1
    cg_steps: 10
  vpg:
    algorithm: vpg
    frames: null
    rollout: 4
    buffer_size: null
    gamma: 0.99
    gae_lambda: 0.95
    hidden:
    - 2
    log_std: -0.7
    normalize: true
    reward_clip: null
    shaping: 1.0
    group_reward: 1.0
    lr: 0.003
    critic_lr: 0.001
    anneal: true
    epochs: 1
    batch_size: 512
    max_grad_norm: 0.5
    entropy: 0.0
environment_parameters:
  mass:
    sampler_type: multirangeuniform
    sampler_parameters:
      intervals:
      - - 1.0
        - 2.0
      - - 3.0
        - 4.0
  wall:
    curriculum:
    - name: Low
      value: 1.0
      completion_criteria:
        behavior: null
        measure: progress
        threshold: 0.3
        min_lesson_length: 0
        signal_smoothing: true
        require_reset: false
    - name: High
      value: 2.0
