version: 1                    # Of this format
algorithm: "ppo"              # What learns
env: "Pendulum-v1"            # Where it learns
scene: null                   # The Unity scene's name
copies: 1                     # Copies of the environment
max_steps: null               # Cut episodes short at this many steps
seed: 0                       # Seed of the weights and of exploration
env_seed: null                # Seed of the environment, if not seed
frames: null                  # Stop after this many decisions
updates: 2                    # Stop after this many updates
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
batch_size: 256               # Rows in a minibatch
max_grad_norm: 0.5            # Shorten Adam's gradients to this length
clip: 0.2                     # How far a probability ratio may gainfully leave 1
entropy: 0.0                  # Weight of the entropy bonus
adapt_kl: null                # Steer lr so that an update has this KL
