algorithm:
  class_name: PPO
empirical_normalization: true
num_steps_per_env: 8
policy:
  activation: elu
  actor_hidden_dims:
  - 8
  - 8
  class_name: ActorCritic
  critic_hidden_dims:
  - 8
save_interval: 50
seed: 42
