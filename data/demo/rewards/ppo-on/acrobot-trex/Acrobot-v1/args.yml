algo: ppo
env: Acrobot-v1
learned_reward:
  clip: 10.0
  content: cace920dd1914990adf36d7a
  control_cost: 0.0
  format: 1
  key: ce7b8b4dc4d73f378f3ad629
  name: acrobot-trex (raw)
  normalise: scale
seed: 0
