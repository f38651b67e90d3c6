algo: ppo
env: Pendulum-v1
learned_reward:
  clip: 10.0
  content: 96c15cac1ca8faab495a894e
  control_cost: 0.0
  format: 1
  key: 9df7912f945835fdc31ceaa3
  name: pendulum-brex MAP (raw)
  normalise: standardise
seed: 0
