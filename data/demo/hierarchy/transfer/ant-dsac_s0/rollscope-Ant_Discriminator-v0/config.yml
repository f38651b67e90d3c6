batch_size: 256
ent_coef: auto_0.1
gamma: 0.97
gradient_steps: 2
learning_rate: 0.002
learning_starts: 3200
n_envs: 32
n_timesteps: 400000
net_arch:
- 64
- 64
policy: MlpPolicy
tau: 0.02
