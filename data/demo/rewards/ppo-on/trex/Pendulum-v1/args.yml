algo: ppo
env: Pendulum-v1
learned_reward:
  clip: 10.0
  content: b8abfc558ef6c77b659e109f
  control_cost: 0.0
  format: 1
  key: 186b0f97be58bb9543df7d87
  name: pendulum-trex (raw)
  normalise: standardise
seed: 0
