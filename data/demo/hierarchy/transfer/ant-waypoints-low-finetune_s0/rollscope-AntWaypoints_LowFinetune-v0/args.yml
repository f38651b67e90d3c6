algo: low-finetune
env: rollscope/AntWaypoints_LowFinetune-v0
seed: 0
