algo: kl
env: rollscope/AntWaypoints_High-v0
seed: 0
