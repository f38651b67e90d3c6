algo: trpo
env: CartPole-v1
seed: 0
