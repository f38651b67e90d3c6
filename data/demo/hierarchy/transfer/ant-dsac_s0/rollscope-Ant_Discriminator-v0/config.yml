batch_size: 512
ent_coef: 0.003
gae_lambda: 0.9
gamma: 0.97
learning_rate: 0.0015
log_std_init: -1.2
n_envs: 64
n_epochs: 5
n_steps: 64
n_timesteps: 2000000
net_arch:
- 64
- 64
policy: MlpPolicy
