scene:
  num_envs: 4
