algo: kl
env: rollscope/CarWaypoints_High-v0
seed: 1
