algo: dsac
env: rollscope/Ant_Discriminator-v0
seed: 0
