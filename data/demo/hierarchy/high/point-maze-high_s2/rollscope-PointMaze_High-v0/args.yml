algo: sac
env: rollscope/PointMaze_High-v0
seed: 2
