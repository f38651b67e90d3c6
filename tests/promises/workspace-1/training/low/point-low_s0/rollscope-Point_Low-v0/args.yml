algo: ppo
env: rollscope/Point_Low-v0
seed: 0
