algo: low-finetune
env: rollscope/CarWaypoints_LowFinetune-v0
seed: 2
