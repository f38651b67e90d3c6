algo: ppo
env: Pendulum-v1
seed: 0
