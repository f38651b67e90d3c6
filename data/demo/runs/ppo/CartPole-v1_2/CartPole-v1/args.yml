algo: ppo
env: CartPole-v1
seed: 1
