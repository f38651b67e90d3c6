algo: sac
env: rollscope/PointWaypoints_High-v0
seed: 0
