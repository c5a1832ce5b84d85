frames: 1e5
normalize: false  # the view is one-hot, and a rare sight would become a huge number
