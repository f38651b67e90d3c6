batch_size: 100
n_envs: 4
n_steps: 250
n_timesteps: 15000
normalize: false
policy: MlpPolicy
