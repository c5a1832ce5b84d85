frames: 1.5e4  # decisions, which is the 30,000 steps that SAC has on the true state
action_repeat: 2
frame_stack: 2
copies: 4
hidden: [128, 128]
batch_size: 64
updates_per_frame: 1
gamma: 0.96
tau: 0.02
curl: {augment_shift: 2}
