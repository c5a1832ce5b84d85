version: 10                   # Version of this file format
algorithm: "ppo"              # The algorithm, or your own as file.py:Class
env: "unity"                  # The environment
presets: true                 # Start from the settings that were tuned for it, if it has any
scene: null                   # Name of the Unity scene
copies: 1                     # Parallel copies of the environment
max_steps: null               # Truncate episodes after this many steps
env_kwargs: null              # Settings of a Gymnasium or MuJoCo task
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
overlap: null                 # Learn while playing on; by default, in Unity
frames: 60                    # Stop after this many frames (agent decisions)
updates: null                 # Stop after this many updates
episodes: null                # Stop after this many episodes
seconds: null                 # Stop after this many seconds of training
target_score: null            # Stop once the score reaches this
eval_episodes: 10             # Episodes in each evaluation; 0 turns them off
eval_frequency: null          # Frames per evaluation; by default, by its cost
sample: null                  # Sample actions in evaluations; by default, only in Unity
save_frequency: null          # Updates per checkpoint; by default, 3 minutes
checkpoint_interval: null     # A behavior's frames per numbered checkpoint
keep_checkpoints: 5           # Numbered checkpoints to keep; null keeps all
summary_freq: 50000           # A Unity behavior's frames per TensorBoard summary
video_frequency: null         # Updates per video; by default, 10 minutes
video_seconds: 0.3            # Length of each video; 0 turns videos off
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
hidden: [128, 128]            # Hidden layer sizes
activation: null              # Activation of hidden layers; null is tanh, or with replay relu: tanh or relu or normalized_relu or swish or elu
orthogonal: true              # Initialize weights orthogonally instead of uniformly
encoder: null                 # Your own image encoder, as file.py:Class
visual_encoder: null          # An image encoder of ML-Agents: simple or nature_cnn or resnet or match3 or fully_connected
visual_features: 128          # Number of that encoder's outputs
entity_attention: "separate"  # Whether attention covers each sensor's entities, or those of all sensors: separate or joint
goal_conditioning: "none"     # Whether goal sensors give the last hidden layer its weights: none or hyper
network: null                 # Your own hidden layers, as file.py:Class
rnn: false                    # Use a recurrent policy
cell: "gru"                   # Type of the recurrent cell: gru or lstm
memory_size: 64               # Hidden size of the recurrent cell
cell_bypass: true             # Let the output layer read the cell's input too
sequence_length: 32           # Steps of backpropagation through time
normalize: true               # Normalize observations by their running mean and variance
normalize_at: "before"        # Whether to normalize before or after the encoders: before or after
observation_clip: 10.0        # Clip normalized observations to this
critic_only: []               # Observation keys that the policy never reads
greedy: false                 # Always take the likeliest action, even in training
max_log_std: 4.0              # Limit of a log standard deviation that varies
distribution: "normal"        # Distribution of continuous actions: normal or tanh_normal or beta
spread: "learned"             # Whether their standard deviation is a parameter, state-dependent or constant: learned or state or fixed
log_std: "auto"               # Initial log standard deviation of continuous actions
discrete: "categorical"       # Distribution of discrete actions: categorical or gumbel_softmax
gumbel_temperature: 1.0       # Temperature of the Gumbel-softmax
lr: 0.0003                    # Learning rate
betas: [0.9, 0.999]           # Adam's beta1 and beta2
anneal: false                 # Decay learning rates linearly over the budget
batch_size: 512               # Minibatch size
max_grad_norm: 0.5            # Clip the gradient's norm to this
gamma: "auto"                 # Discount factor
reward_clip: "auto"           # Clip rewards to this magnitude in training
reward_scale: 1.0             # Multiply rewards by this in training
shaping: 1.0                  # Weight of the environment's shaping reward, if it has one
group_reward: 1.0             # Weight of the reward that an agent's group shares
curiosity: 0.0                # Typical size of the curiosity (ICM) bonus; 0 turns it off
curiosity_lr: 0.001           # Learning rate of the curiosity module
curiosity_hidden: []          # Its encoder's layers, if not hidden
curiosity_normalize: null     # Normalize its inputs; by default, normalize
curiosity_visual_encoder: null  # Its own visual_encoder: simple or nature_cnn or resnet or match3 or fully_connected
curiosity_goal_conditioning: "same"  # Its goal_conditioning: same or none or hyper
rnd: 0.0                      # Typical size of the random network distillation bonus; 0 is off
rnd_lr: 0.001                 # Learning rate of RND's predictor
rnd_hidden: []                # Its networks' layers, if not hidden
rnd_normalize: null           # Normalize their inputs; by default, normalize
rnd_visual_encoder: null      # Its own visual_encoder: simple or nature_cnn or resnet or match3 or fully_connected
rnd_goal_conditioning: "same"  # Its goal_conditioning: same or none or hyper
reward_bonus: null            # Your own reward bonus, as file.py:Class
gail_weight: 0.0              # Weight of the GAIL reward; 0 turns it off
gail_lr: 0.001                # Learning rate of the GAIL discriminator
gail_penalty: 0.1             # Weight of the discriminator's gradient penalty
gail_actions: true            # It sees actions, or next observations if demos have none
gail_vail: false              # Give it a variational bottleneck (VAIL)
gail_hidden: []               # Its layers, if not hidden
gail_normalize: null          # Normalize its inputs; by default, normalize
gail_visual_encoder: null     # Its own visual_encoder: simple or nature_cnn or resnet or match3 or fully_connected
gail_goal_conditioning: "same"  # Its goal_conditioning: same or none or hyper
gail_demos: []                # Those of demos that it learns from; by default, all
cloning: 0.0                  # Behavioral cloning's learning rate as a multiple of lr
cloning_frames: 0             # Frames over which that rate decays to 0; 0 is no decay
cloning_batch_size: null      # Its minibatch size, if not batch_size
cloning_epochs: null          # Its passes over the demonstrations per update
cloning_samples: null         # The most samples in one such pass
cloning_demos: []             # Those of demos that it clones; by default, all
curiosity_gamma: null         # Discount of a value head for curiosity
rnd_gamma: null               # Discount of a value head for RND
gail_gamma: null              # Discount of a value head for GAIL
critic_hidden: null           # The critics' hidden layer sizes; by default, hidden
rollout: 128                  # Steps per agent between updates
buffer_size: null             # Total steps between updates; overrides rollout
gae_lambda: "auto"            # Lambda of generalized advantage estimation
time_horizon: null            # Most steps that a return sums, then bootstraps
normalize_rewards: false      # Divide rewards by the running std of returns
reward_clip_end: null         # Value of reward_clip at the budget's end
critic_lr: 0.0005             # The critic's learning rate; by default, lr
critic_warmup: 0              # Number of first updates in which only the critic learns
popart: false                 # Keep the critic's values when the returns' statistics change
epochs: 4                     # Passes over each rollout
value_weight: 1.0             # Weight of the value loss, before gradient clipping
value_clip: null              # Value clip range, in stds of the returns
clip: 0.2                     # PPO's clip range
clip_end: null                # Value of clip at the budget's end
clip_each: false              # Clip each action's ratio instead of their product
entropy: 0.0                  # Weight of the entropy bonus
entropy_end: null             # Value of entropy at the budget's end
std_end: 0.25                 # Share of the std left at the budget's end
adapt_kl: "auto"              # Adapt lr toward this KL per update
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
side_channels: []             # Your own side channels, each as file.py:Class
restarts: 10                  # Maximum number of restarts of builds that crash
restarts_per_copy: false      # Count restarts for each copy, and not for the run
restart_rate: null            # Maximum restarts of a copy in one restart_period
restart_period: 60.0          # Seconds over which restart_rate is counted
monitor: false                # Show the first copy of a build in a window
package_version: null         # ML-Agents version to export for, if not the game's
learned_on: null              # ML-Agents version that an older checkpoint trained on
recorded_on: null             # ML-Agents version that recorded the demonstrations
one_tag_grids: null           # PNG grid sensors with one tag, if not named as such
behaviors:
  acer:
    algorithm: acer
    frames: null
    self_play: false
    hidden:
    - 2
    activation: normalized_relu
    orthogonal: false
    encoder: null
    visual_encoder: null
    visual_features: 128
    entity_attention: separate
    goal_conditioning: none
    network: null
    rnn: false
    cell: gru
    memory_size: 64
    cell_bypass: true
    sequence_length: 2
    normalize: true
    observation_clip: 10.0
    critic_only: []
    greedy: false
    max_log_std: 4.0
    lr: 0.001
    betas:
    - 0.9
    - 0.999
    anneal: true
    batch_size: 4
    max_grad_norm: 10.0
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    curiosity_hidden: []
    curiosity_normalize: null
    curiosity_visual_encoder: null
    curiosity_goal_conditioning: same
    rnd: 0.0
    rnd_lr: 0.001
    rnd_hidden: []
    rnd_normalize: null
    rnd_visual_encoder: null
    rnd_goal_conditioning: same
    reward_bonus: null
    reward_updates_per_frame: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    gail_vail: false
    gail_hidden: []
    gail_normalize: null
    gail_visual_encoder: null
    gail_goal_conditioning: same
    gail_demos: []
    cloning: 0.0
    cloning_frames: 0
    cloning_batch_size: null
    cloning_epochs: null
    cloning_samples: null
    cloning_demos: []
    burn_in: 8
    rollout: 2
    updates_per_frame: 0.5
    buffer_size: 16
    save_replay: true
    prefill_steps: 4
    prefill_choose: false
    her: false
    her_goals: 4
    prioritized: false
    priority_power: 0.6
    priority_correction: 0.4
    normalize_rewards: true
    epsilon: 0.0
    epsilon_frames: 0
    critic_hidden: null
    critic_lr: null
    critic_warmup: 0
    tau: 0.01
    ratio_clip: 5.0
    trust_bound: 1.0
    entropy: 0.01
  acktr:
    algorithm: acktr
    frames: null
    self_play: false
    hidden:
    - 2
    activation: null
    orthogonal: true
    encoder: null
    visual_encoder: null
    visual_features: 128
    entity_attention: separate
    goal_conditioning: none
    network: null
    rnn: false
    cell: gru
    memory_size: 64
    cell_bypass: true
    sequence_length: 32
    normalize: true
    normalize_at: before
    observation_clip: 10.0
    critic_only: []
    greedy: false
    max_log_std: 4.0
    distribution: normal
    spread: learned
    log_std: -0.7
    discrete: categorical
    gumbel_temperature: 1.0
    lr: 0.25
    anneal: true
    batch_size: 4
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    curiosity_hidden: []
    curiosity_normalize: null
    curiosity_visual_encoder: null
    curiosity_goal_conditioning: same
    rnd: 0.0
    rnd_lr: 0.001
    rnd_hidden: []
    rnd_normalize: null
    rnd_visual_encoder: null
    rnd_goal_conditioning: same
    reward_bonus: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    gail_vail: false
    gail_hidden: []
    gail_normalize: null
    gail_visual_encoder: null
    gail_goal_conditioning: same
    gail_demos: []
    cloning: 0.0
    cloning_frames: 0
    cloning_batch_size: null
    cloning_epochs: null
    cloning_samples: null
    cloning_demos: []
    curiosity_gamma: null
    rnd_gamma: null
    gail_gamma: null
    critic_hidden: null
    rollout: 2
    buffer_size: null
    gae_lambda: 0.95
    time_horizon: null
    normalize_rewards: false
    reward_clip_end: null
    critic_lr: null
    critic_warmup: 0
    popart: false
    epochs: 4
    max_kl: 0.002
    damping: 0.01
    inverse_period: 10
    entropy: 0.0
  apex:
    algorithm: apex
    frames: null
    self_play: false
    hidden:
    - 2
    activation: normalized_relu
    orthogonal: false
    encoder: null
    visual_encoder: null
    visual_features: 128
    entity_attention: separate
    goal_conditioning: none
    network: null
    rnn: false
    cell: gru
    memory_size: 64
    cell_bypass: true
    sequence_length: 2
    normalize: true
    observation_clip: 10.0
    critic_only: []
    greedy: false
    lr: 0.001
    betas:
    - 0.9
    - 0.999
    anneal: true
    batch_size: 4
    max_grad_norm: 10.0
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    curiosity_hidden: []
    curiosity_normalize: null
    curiosity_visual_encoder: null
    curiosity_goal_conditioning: same
    rnd: 0.0
    rnd_lr: 0.001
    rnd_hidden: []
    rnd_normalize: null
    rnd_visual_encoder: null
    rnd_goal_conditioning: same
    reward_bonus: null
    reward_updates_per_frame: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    gail_vail: false
    gail_hidden: []
    gail_normalize: null
    gail_visual_encoder: null
    gail_goal_conditioning: same
    gail_demos: []
    burn_in: 8
    rollout: 2
    updates_per_frame: 0.5
    buffer_size: 16
    save_replay: true
    prefill_steps: 4
    prefill_choose: false
    n_step: 3
    her: false
    her_goals: 4
    prioritized: true
    priority_power: 0.6
    priority_correction: 0.4
    normalize_rewards: true
    epsilon: 0.4
    epsilon_frames: 0
    dueling: true
    target_period: 100
    double: true
    huber: 10.0
    epsilon_power: 7.0
  darqn:
    algorithm: darqn
    frames: null
    self_play: false
    hidden:
    - 2
    activation: normalized_relu
    orthogonal: false
    visual_features: 128
    entity_attention: separate
    goal_conditioning: none
    rnn: true
    cell: lstm
    memory_size: 2
    sequence_length: 2
    normalize: true
    observation_clip: 10.0
    critic_only: []
    greedy: false
    lr: 0.001
    betas:
    - 0.9
    - 0.999
    anneal: true
    batch_size: 4
    max_grad_norm: 10.0
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    curiosity_hidden: []
    curiosity_normalize: null
    curiosity_visual_encoder: null
    curiosity_goal_conditioning: same
    rnd: 0.0
    rnd_lr: 0.001
    rnd_hidden: []
    rnd_normalize: null
    rnd_visual_encoder: null
    rnd_goal_conditioning: same
    reward_bonus: null
    reward_updates_per_frame: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    gail_vail: false
    gail_hidden: []
    gail_normalize: null
    gail_visual_encoder: null
    gail_goal_conditioning: same
    gail_demos: []
    burn_in: 1
    rollout: 2
    updates_per_frame: 0.5
    buffer_size: 16
    save_replay: true
    prefill_steps: 4
    prefill_choose: false
    n_step: 3
    her: false
    her_goals: 4
    prioritized: false
    priority_power: 0.6
    priority_correction: 0.4
    normalize_rewards: true
    epsilon: 0.03
    epsilon_frames: 20000
    dueling: false
    noisy: false
    target_period: 100
    double: true
    huber: 10.0
  r2d2:
    algorithm: r2d2
    frames: null
    self_play: false
    hidden:
    - 2
    activation: normalized_relu
    orthogonal: false
    encoder: null
    visual_encoder: null
    visual_features: 128
    entity_attention: separate
    goal_conditioning: none
    network: null
    rnn: true
    cell: lstm
    memory_size: 2
    cell_bypass: true
    sequence_length: 2
    normalize: true
    observation_clip: 10.0
    critic_only: []
    greedy: false
    lr: 0.001
    betas:
    - 0.9
    - 0.999
    anneal: true
    batch_size: 4
    max_grad_norm: 10.0
    gamma: 0.99
    reward_clip: null
    reward_scale: 1.0
    shaping: 1.0
    group_reward: 1.0
    curiosity: 0.0
    curiosity_lr: 0.001
    curiosity_hidden: []
    curiosity_normalize: null
    curiosity_visual_encoder: null
    curiosity_goal_conditioning: same
    rnd: 0.0
    rnd_lr: 0.001
    rnd_hidden: []
    rnd_normalize: null
    rnd_visual_encoder: null
    rnd_goal_conditioning: same
    reward_bonus: null
    reward_updates_per_frame: null
    gail_weight: 0.0
    gail_lr: 0.001
    gail_penalty: 0.1
    gail_actions: true
    gail_vail: false
    gail_hidden: []
    gail_normalize: null
    gail_visual_encoder: null
    gail_goal_conditioning: same
    gail_demos: []
    burn_in: 1
    rollout: 2
    updates_per_frame: 0.5
    buffer_size: 16
    save_replay: true
    prefill_steps: 4
    prefill_choose: false
    n_step: 5
    her: false
    her_goals: 4
    prioritized: true
    priority_power: 0.9
    priority_correction: 0.6
    normalize_rewards: true
    epsilon: 0.4
    epsilon_frames: 0
    dueling: true
    target_period: 100
    double: true
    huber: 10.0
    epsilon_power: 7.0
    priority_max_weight: 0.9
