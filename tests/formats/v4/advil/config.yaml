version: 4                    # Of this format
algorithm: "advil"            # What learns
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
orthogonal: true              # Start from orthogonal weights, and not uniform ones
encoder: null                 # Your own file.py:Class, in place of the convolutions
network: null                 # Your own file.py:Class, in place of the hidden layers
rnn: false                    # Give the policy a memory
cell: "gru"                   # The kind of memory: gru or lstm
memory_size: 64               # Units in the memory's cell
sequence_length: 32           # Steps that the memory is trained over
distribution: "normal"        # Of continuous actions: normal or tanh_normal or beta
spread: "learned"             # How its spread is set: learned or state or fixed
log_std: -1.5                 # Log of the first spread of continuous actions
discrete: "categorical"       # Of discrete actions: categorical or gumbel_softmax
gumbel_temperature: 1.0       # Of the Gumbel-softmax
normalize: true               # Standardize observations by their running moments
normalize_at: "before"        # Standardize before or after encoders: before or after
observation_clip: 10.0        # Cut standardized observations to this
lr: 0.0003                    # Adam's learning rate
betas: [0.5, 0.999]           # Adam's two decay rates
anneal: true                  # Lower learning rates in step with the budget
batch_size: 4                 # Rows in a minibatch
max_grad_norm: null           # Shorten Adam's gradients to this length
critic_lr: 0.001              # The critic's learning rate
penalty: 0.5                  # Weight of the critic's squared slope
gap_weight: 0.2               # Weight of the squared gap to the expert's action
