algo: ppo
env: Pendulum-v1
learned_reward:
  clip: 10.0
  content: d36fd02e7017800a469ea7f3
  control_cost: 0.0
  format: 1
  key: 186b0f97be58bb9543df7d87
  name: pendulum-trex (raw)
  normalise: standardise
seed: 0
