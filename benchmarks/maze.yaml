frames: 5e5
normalize: false  # the view is one-hot, and a rare sight would become a huge number
epochs: 4
entropy: 0.01
lr: 1e-3
curiosity: 0.005
curiosity_lr: 3e-3
