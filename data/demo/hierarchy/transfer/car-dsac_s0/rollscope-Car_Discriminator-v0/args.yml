algo: dsac
env: rollscope/Car_Discriminator-v0
seed: 0
