algo: ppo
env: Acrobot-v1
seed: 0
