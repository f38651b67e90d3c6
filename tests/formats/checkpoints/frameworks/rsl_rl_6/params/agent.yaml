actor:
  activation: elu
  class_name: MLPModel
  distribution_cfg:
    class_name: GaussianDistribution
  hidden_dims:
  - 8
  - 8
  obs_normalization: true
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
