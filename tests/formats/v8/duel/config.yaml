version: 8                    # Version of this file format
algorithm: "ppo"              # The algorithm, or your own as file.py:Class
env: "unity"                  # The environment
scene: null                   # Name of the Unity scene
copies: 1                     # Parallel copies of the environment
max_steps: null               # Truncate episodes after this many steps
env_kwargs: null              # Keyword arguments for a Gymnasium task
frame_stack: 1                # Number of consecutive observations to stack
resize: []                    # Resize images to this height and width
grayscale: false              # Convert images to grayscale
action_repeat: 1              # Repeat each action for this many steps
idle_steps: null              # Unrewarded steps that truncate a training episode
atari_preprocessing: false    # No-op starts, frame skip and 84 x 84 gray frames
timeout: null                 # Seconds to wait for the environment to respond
seed: 0                       # Seed of the initial weights and of exploration
env_seed: null                # Seed of the environment; by default, seed
models: 1                     # Number of seeds to train in parallel, starting at seed
device: "auto"                # Device to train on: auto, cpu, cuda or cuda:N
threads: null                 # CPU threads; by default, chosen by network size
precision: "float32"          # Number format of large hidden layers and image encoders, in learning: float32 or bf16
workers: null                 # Rollout workers on Ray; by default, one per CPU
overlap: null                 # Learn while playing on; by default, only in Unity
frames: 50                    # Stop after this many frames (agent decisions)
updates: null                 # Stop after this many updates
episodes: null                # Stop after this many episodes
seconds: null                 # Stop after this many seconds of training
target_score: null            # Stop once the score reaches this
eval_episodes: 10             # Episodes in each evaluation; 0 turns them off
eval_frequency: null          # Frames per evaluation; by default, by its cost
sample: null                  # Sample actions in evaluations; by default, only in Unity
save_frequency: 1             # Updates per checkpoint; by default, 3 minutes
keep_checkpoints: 5           # Numbered checkpoints to keep; null keeps all
video_frequency: null         # Updates per video; by default, 10 minutes
video_seconds: 0.0            # Length of each video; 0 turns videos off
resampling_interval: null     # Resets between draws from --sampler
callbacks: []                 # Your own callbacks, each as file.py:Class
wandb: false                  # Also log to Weights & Biases
info: null                    # A note to keep with the run
demos: []                     # Demonstration files
demo_episodes: null           # Use only the first this many of their episodes
late_actions: null            # A .demo's actions lag one record; null guesses
self_play: false              # Train one team at a time against snapshots of the policy
self_play_pool: 10            # Number of snapshots to keep as opponents
self_play_save: 20000         # A behavior's frames between snapshots
self_play_swap: 2000          # An opponent's frames before another is drawn
self_play_side: 100000        # A behavior's frames before the next team learns
self_play_latest: 0.5         # Probability of facing the latest policy
self_play_elo: 1200.0         # Initial Elo rating
require_sections: false       # Refuse a behavior that has no config section
hidden: [2]                   # Hidden layer sizes
orthogonal: true              # Initialize weights orthogonally instead of uniformly
encoder: null                 # Your own image encoder, as file.py:Class
network: null                 # Your own hidden layers, as file.py:Class
rnn: false                    # Use a recurrent policy
cell: "gru"                   # Type of the recurrent cell: gru or lstm
memory_size: 64               # Hidden size of the recurrent cell
sequence_length: 32           # Steps of backpropagation through time
normalize: true               # Normalize observations by their running mean and variance
normalize_at: "before"        # Whether to normalize before or after the encoders: before or after
observation_clip: 10.0        # Clip normalized observations to this
distribution: "normal"        # Distribution of continuous actions: normal or tanh_normal or beta
spread: "learned"             # Whether their standard deviation is a parameter, state-dependent or constant: learned or state or fixed
log_std: -0.7                 # Initial log standard deviation of continuous actions
discrete: "categorical"       # Distribution of discrete actions: categorical or gumbel_softmax
gumbel_temperature: 1.0       # Temperature of the Gumbel-softmax
lr: 0.0003                    # Learning rate
betas: [0.9, 0.999]           # Adam's beta1 and beta2
anneal: true                  # Decay learning rates linearly over the budget
batch_size: 512               # Minibatch size
max_grad_norm: 0.5            # Clip the gradient's norm to this
gamma: 0.99                   # Discount factor
reward_clip: null             # Clip rewards to this magnitude in training
reward_scale: 1.0             # Multiply rewards by this in training
shaping: 1.0                  # Weight of the environment's shaping reward, if it has one
group_reward: 1.0             # Weight of the reward that an agent's group shares
curiosity: 0.0                # Typical size of the curiosity (ICM) bonus; 0 turns it off
curiosity_lr: 0.001           # Learning rate of the curiosity module
reward_bonus: null            # Your own reward bonus, as file.py:Class
gail_weight: 0.0              # Weight of the GAIL reward; 0 turns it off
gail_lr: 0.001                # Learning rate of the GAIL discriminator
gail_penalty: 0.1             # Weight of the discriminator's gradient penalty
gail_actions: true            # Give the discriminator actions as well as observations
cloning: 0.0                  # Behavioral cloning's learning rate as a multiple of lr
cloning_frames: 0             # Frames over which that rate decays to 0; 0 is no decay
rollout: 256                  # Steps per agent between updates
buffer_size: null             # Total steps between updates; overrides rollout
gae_lambda: 0.95              # Lambda of generalized advantage estimation
normalize_rewards: false      # Divide rewards by the running std of returns
reward_clip_end: null         # Value of reward_clip at the budget's end
critic_lr: null               # The critic's learning rate; by default, lr
epochs: 4                     # Passes over each rollout
value_weight: 1.0             # Weight of the value loss, before gradient clipping
value_clip: null              # Value clip range, in stds of the returns
clip: 0.2                     # PPO's clip range
entropy: 0.0                  # Weight of the entropy bonus
adapt_kl: 0.02                # Adapt lr toward this KL per update
kl_stop: null                 # End an update once its KL exceeds this
recompute_advantages: false   # Recompute advantages before each epoch
rollback: 0.0                 # Slope of the rollback penalty outside the clip range
augment: 0.0                  # Weight of the policy's KL on randomly shifted images
augment_shift: 4              # Largest random shift of an image, in pixels
time_scale: 20.0              # Game seconds per real second
target_frame_rate: -1         # Rendered frames per second; -1 is no limit
capture_frame_rate: 60        # Unity frames per game second; 0 is variable
quality: null                 # Graphics quality level; by default, the game's
width: null                   # Window width in pixels
height: null                  # Window height in pixels
areas: 1                      # Number of areas that a Training Area Replicator makes
graphics: null                # Let a build render; by default, only for camera sensors
player_args: []               # Extra command-line arguments for a build
restarts: 10                  # Maximum number of restarts of builds that crash
package_version: null         # ML-Agents version to export for, if not the game's
learned_on: null              # ML-Agents version that an older checkpoint trained on
recorded_on: null             # ML-Agents version that recorded the demonstrations
one_tag_grids: null           # PNG grid sensors with one tag, if not named as such
behaviors:
  poca:
    algorithm: poca
    frames: null
    self_play: true
    self_play_pool: 1
    self_play_save: 20000
    self_play_swap: 2000
    self_play_side: 100000
    self_play_latest: 0.5
    self_play_elo: 1200.0
    hidden:
    - 2
    orthogonal: true
    encoder: null
    network: null
    rnn: false
    cell: gru
    memory_size: 64
    sequence_length: 32
    normalize: true
    normalize_at: before
    observation_clip: 10.0
    distribution: normal
    spread: learned
    log_std: -0.7
    discrete: categorical
    gumbel_temperature: 1.0
    lr: 0.0003
    betas:
    - 0.9
    - 0.999
    anneal: true
    batch_size: 512
    max_grad_norm: 0.5
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    reward_bonus: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    cloning: 0.0
    cloning_frames: 0
    rollout: 4
    buffer_size: null
    gae_lambda: 0.95
    normalize_rewards: false
    reward_clip_end: null
    critic_lr: null
    epochs: 1
    value_weight: 1.0
    clip: 0.2
    entropy: 0.0
    adapt_kl: 0.02
    kl_stop: null
    recompute_advantages: false
    rollback: 0.0
    augment: 0.0
    augment_shift: 4
  sac:
    algorithm: sac
    frames: null
    self_play: false
    hidden:
    - 2
    orthogonal: false
    encoder: null
    network: null
    rnn: false
    cell: gru
    memory_size: 64
    sequence_length: 8
    normalize: true
    observation_clip: 10.0
    lr: 0.001
    betas:
    - 0.9
    - 0.999
    anneal: false
    batch_size: 2
    max_grad_norm: null
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    reward_bonus: null
    burn_in: 8
    rollout: 3
    updates_per_frame: 0.3
    buffer_size: 64
    prefill_steps: 4
    prefill_choose: false
    n_step: 1
    prioritized: false
    priority_power: 0.6
    priority_correction: 0.4
    epsilon: 0.0
    epsilon_frames: 0
    critic_lr: null
    tau: 0.005
    alpha: 0.2
    tune_alpha: true
    target_entropy: -1.0
    discrete_entropy: 0.3
