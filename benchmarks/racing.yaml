# For racing.py's reward. No preset applies to a function, so this repeats most of CarRacing's.
frames: 4e5
action_repeat: 4
grayscale: true
resize: [48, 48]
frame_stack: 2
copies: 8
batch_size: 128
hidden: [256]
gamma: 0.98
rollout: 256
distribution: beta
gae_lambda: 0.9
log_std: -0.6
lr: 3e-4
epochs: 4
entropy: 0.005
kl_stop: 0.06
