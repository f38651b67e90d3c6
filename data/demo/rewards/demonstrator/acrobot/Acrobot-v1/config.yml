batch_size: 250
learning_rate: 0.001
n_envs: 8
n_steps: 125
n_timesteps: 24000
normalize: false
policy: MlpPolicy
