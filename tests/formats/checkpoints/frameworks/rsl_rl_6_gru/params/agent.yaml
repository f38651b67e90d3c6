actor:
  class_name: RNNModel
  distribution_cfg:
    class_name: HeteroscedasticGaussianDistribution
    std_type: log
  hidden_dims:
  - 8
  - 8
  rnn_hidden_dim: 6
  rnn_num_layers: 2
  rnn_type: gru
algorithm:
  class_name: PPO
critic:
  class_name: MLPModel
  hidden_dims:
  - 8
num_steps_per_env: 8
obs_groups:
  actor:
  - policy
  critic:
  - policy
save_interval: 50
seed: 42
