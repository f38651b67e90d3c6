algo: ppo
env: Acrobot-v1
learned_reward:
  clip: 10.0
  content: 2a32b924a3b25587072c21f0
  control_cost: 0.0
  format: 1
  key: ce7b8b4dc4d73f378f3ad629
  name: acrobot-trex (raw)
  normalise: scale
seed: 0
