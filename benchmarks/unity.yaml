# Both trainers read this file. The sizes are those of Unity's own Walker example.
behaviors:
  Walker:
    trainer_type: ppo
    hyperparameters: {batch_size: 2048, buffer_size: 20480, num_epoch: 3}
    network_settings: {normalize: true, hidden_units: 256, num_layers: 3}
    time_horizon: 1000
    max_steps: 30000000
    checkpoint_interval: 30000000
