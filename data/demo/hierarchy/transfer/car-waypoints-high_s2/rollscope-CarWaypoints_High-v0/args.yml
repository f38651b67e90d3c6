algo: sac
env: rollscope/CarWaypoints_High-v0
seed: 2
