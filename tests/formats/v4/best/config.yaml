version: 4                    # Of this format
algorithm: "ppo"              # What learns
env: "CartPole-v1"            # Where it learns
scene: null                   # The Unity scene's name
copies: 8                     # Copies of the environment
max_steps: 2                  # Cut episodes short at this many steps
env_kwargs: null              # Arguments for a Gymnasium task
frame_stack: 1                # Observations that the policy sees at once
resize: []                    # Height and width to scale pictures to
grayscale: false              # Take the color out of pictures
action_repeat: 1              # Steps that each action is held for
idle_steps: null              # In training, cut an episode unpaid for so long
timeout: null                 # Seconds to wait for a silent environment
seed: 0                       # Seed of the weights and of exploration
env_seed: null                # Seed of the environment, if not seed
models: 1                     # Seeds to train side by side, counting up from seed
device: "auto"                # Where networks learn: auto, cpu, cuda or cuda:N
threads: null                 # For each network, if not chosen by its size
workers: null                 # That share the copies on Ray, if not one a CPU
frames: null                  # Stop after this many decisions
updates: 2                    # Stop after this many updates
episodes: null                # Stop after this many episodes
seconds: null                 # Stop after training for this long
target_score: null            # Stop at this mean of 100 returns
save_frequency: null          # Updates between checkpoints, or else 3 minutes
keep_checkpoints: 5           # Numbered checkpoints to keep; null keeps all
video_frequency: null         # Updates between videos, or else 10 minutes
video_seconds: 0.0            # Length of a video; 0 makes none
resampling_interval: null     # Resets between draws of --sampler
wandb: false                  # Also log to Weights & Biases
info: null                    # A note to keep with the run
demos: []                     # Files of demonstrations
demo_episodes: null           # Learn from only the first so many of those
late_actions: null            # A .demo has each action a record late, or guess
self_play: false              # One team learns at a time, against past brains
self_play_pool: 10            # Past brains that are kept
self_play_save: 20000         # Frames between additions to them
self_play_swap: 2000          # Frames between changes of opponent
self_play_side: 100000        # Frames between changes of the team that learns
self_play_latest: 0.5         # The chance that an opponent is the newest brain
hidden: []                    # Layer widths of the actor and critic
orthogonal: true              # Start from orthogonal weights, and not uniform ones
encoder: null                 # Your own file.py:Class, in place of the convolutions
network: null                 # Your own file.py:Class, in place of the hidden layers
rnn: false                    # Give the policy a memory
cell: "gru"                   # The kind of memory: gru or lstm
memory_size: 64               # Units in the memory's cell
sequence_length: 32           # Steps that the memory is trained over
distribution: "normal"        # Of continuous actions: normal or tanh_normal or beta
spread: "learned"             # How its spread is set: learned or state or fixed
log_std: -0.7                 # Log of the first spread of continuous actions
discrete: "categorical"       # Of discrete actions: categorical or gumbel_softmax
gumbel_temperature: 1.0       # Of the Gumbel-softmax
normalize: true               # Standardize observations by their running moments
normalize_at: "before"        # Standardize before or after encoders: before or after
observation_clip: 10.0        # Cut standardized observations to this
rollout: 16                   # Steps per agent between updates
buffer_size: null             # Steps of all agents in a rollout, if not rollout
gamma: 0.99                   # Discount
gae_lambda: 0.95              # How far advantages trust rewards over the critic
reward_clip: null             # Learn from rewards cut to this size
reward_scale: 1.0             # Learn from rewards multiplied by this
normalize_rewards: false      # Divide rewards by the running spread of returns
shaping: 1.0                  # Weight of the environment's hints, such as the Walker's gait
group_reward: 1.0             # Weight of the reward that an agent's group shares
curiosity: 0.0                # Typical bonus for a step that surprises; 0 is none
curiosity_lr: 0.001           # The learning rate of curiosity's models
lr: 0.0003                    # Adam's learning rate
critic_lr: null               # The critic's learning rate, if it is not lr
betas: [0.9, 0.999]           # Adam's two decay rates
anneal: true                  # Lower learning rates in step with the budget
epochs: 1                     # Passes over each rollout
batch_size: 256               # Rows in a minibatch
max_grad_norm: 0.5            # Shorten Adam's gradients to this length
value_weight: 1.0             # Weight of the critic's loss, before that shortening
value_clip: null              # A value's gainful move, in spreads of returns
reward_clip_end: null         # Move reward_clip to this over the budget
gail_weight: 0.0              # Weight of a reward for acting as the demos do; 0 is none
gail_lr: 0.001                # The learning rate of its discriminator
gail_penalty: 0.1             # Weight of that discriminator's squared slope
gail_actions: true            # It sees actions, and not only observations
cloning: 0.0                  # Also copy the demos' actions, at this multiple of lr
cloning_frames: 0             # Decisions over which that falls to 0; 0 is never
clip: 0.2                     # How far a probability ratio may gainfully leave 1
entropy: 0.0                  # Weight of the entropy bonus
adapt_kl: null                # Steer lr so that an update has this KL
kl_stop: null                 # Skip the epochs after the KL passes this
recompute_advantages: false   # Ask the critic again in each epoch
rollback: 0.0                 # Slope that pulls a ratio back inside the clip
augment: 0.0                  # Weight of the KL between a picture and a shifted copy
augment_shift: 4              # The most pixels that such a copy moves
