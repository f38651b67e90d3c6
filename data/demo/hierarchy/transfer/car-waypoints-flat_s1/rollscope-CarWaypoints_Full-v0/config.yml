batch_size: 512
ent_coef: 0.003
gae_lambda: 0.95
gamma: 0.99
learning_rate: 0.0015
log_std_init: -0.5
n_envs: 64
n_epochs: 5
n_steps: 64
n_timesteps: 800000
net_arch:
- 64
- 64
policy: MlpPolicy
