actor:
  activation: mish
  class_name: MLPModel
  distribution_cfg:
    action_range:
    - -1.5
    - 2.0
    class_name: SquashedGaussianDistribution
  hidden_dims:
  - 8
  - 8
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
