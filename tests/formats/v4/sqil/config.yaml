version: 4                    # Of this format
algorithm: "sqil"             # What learns
env: "CartPole-v1"            # Where it learns
scene: null                   # The Unity scene's name
copies: 1                     # Copies of the environment
max_steps: 4                  # Cut episodes short at this many steps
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
save_frequency: 1             # Updates between checkpoints, or else 3 minutes
keep_checkpoints: 5           # Numbered checkpoints to keep; null keeps all
video_frequency: null         # Updates between videos, or else 10 minutes
video_seconds: 0.0            # Length of a video; 0 makes none
resampling_interval: null     # Resets between draws of --sampler
wandb: false                  # Also log to Weights & Biases
info: null                    # A note to keep with the run
demos: ["a.npz"]              # Files of demonstrations
demo_episodes: null           # Learn from only the first so many of those
late_actions: null            # A .demo has each action a record late, or guess
hidden: [2]                   # Layer widths of the actor and critic
orthogonal: false             # Start from orthogonal weights, and not uniform ones
encoder: null                 # Your own file.py:Class, in place of the convolutions
network: null                 # Your own file.py:Class, in place of the hidden layers
cell: "gru"                   # The kind of memory: gru or lstm
memory_size: 64               # Units in the memory's cell
sequence_length: 8            # Steps that the memory is trained over
normalize: true               # Standardize observations by their running moments
observation_clip: 10.0        # Cut standardized observations to this
burn_in: 8                    # Steps that refresh the memory before a sequence
rollout: 4                    # Steps per agent between updates
updates_per_frame: 0.25       # Gradient steps for each decision
buffer_size: 20               # Rows of replay, or else a million within 2 GB
prefill_steps: 4              # Decisions that fill the replay before learning begins
prefill_choose: false         # Prefill with the policy's choices, and not at random
priority_power: 0.6           # A row's chance goes by its error to this power
priority_correction: 0.4      # Power of importance weights; it rises to 1
epsilon: 0.0                  # The share of actions that end up being random
epsilon_frames: 0             # Decisions over which that share falls from 1
gamma: 0.9                    # Discount
curiosity_lr: 0.001           # The learning rate of curiosity's models
lr: 0.001                     # Adam's learning rate
betas: [0.9, 0.999]           # Adam's two decay rates
anneal: true                  # Lower learning rates in step with the budget
batch_size: 4                 # Rows in a minibatch
max_grad_norm: 10.0           # Shorten Adam's gradients to this length
critic_lr: null               # The critic's learning rate, if it is not lr
tau: 0.005                    # The share of the gap that a target closes in an update
alpha: 0.2                    # Reward for each nat of entropy
tune_alpha: true              # Move the temperature to hold the entropy at its target
target_entropy: -1.0          # For each continuous action
discrete_entropy: 0.3         # The target for choices, as a share of the most
dueling: false                # Learn a state's value apart from its actions' advantages
noisy: false                  # Also explore by learned noise in the last two layers
target_period: 100            # Updates between renewals of the target network
huber: 1.0                    # An error's loss grows in a straight line past this
balanced: true                # The two halves count alike, and not by their sizes
