algo: ppo
env: Pendulum-v1
learned_reward:
  clip: 10.0
  content: 96c15cac1ca8faab495a894e
  control_cost: 0.0
  format: 1
  key: af2a86e091714cf29a0eb9b3
  name: pendulum-brex (raw)
  normalise: standardise
seed: 0
