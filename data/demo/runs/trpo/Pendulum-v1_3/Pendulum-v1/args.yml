algo: trpo
env: Pendulum-v1
seed: 2
