algo: ppo
env: rollscope/CarWaypoints_Full-v0
seed: 1
