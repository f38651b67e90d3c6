algorithm:
  class_name: PPO
empirical_normalization: false
num_steps_per_env: 8
policy:
  activation: lrelu
  actor_hidden_dims:
  - 8
  - 8
  class_name: ActorCriticRecurrent
  critic_hidden_dims:
  - 8
  rnn_hidden_dim: 6
save_interval: 50
seed: 42
