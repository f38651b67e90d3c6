algo: ppo
env: rollscope/Ant_Low-v0
seed: 0
