algo: sac
env: rollscope/Car_Low-v0
seed: 2
