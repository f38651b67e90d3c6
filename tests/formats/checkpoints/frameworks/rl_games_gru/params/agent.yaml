params:
  algo:
    name: a2c_discrete
  config:
    bounds_loss_coef: 0
    clip_actions: true
    clip_value: false
    critic_coef: 1
    device: cpu
    device_name: cpu
    e_clip: 0.2
    entropy_coef: 0
    env_config:
      name: CartPole-v1
    env_name: openai_gym
    gamma: 0.99
    grad_norm: 1
    horizon_length: 16
    learning_rate: 0.001
    lr_schedule: null
    max_epochs: 2
    mini_epochs: 1
    minibatch_size: 32
    name: rl_games_gru
    normalize_advantage: true
    normalize_input: true
    normalize_value: true
    num_actors: 2
    reward_shaper: {}
    tau: 0.9
    torch_compile: false
  model:
    name: discrete_a2c
  network:
    mlp:
      activation: elu
      initializer: &id001
        name: default
      units:
      - 8
      - 8
    name: actor_critic
    normalization: layer_norm
    rnn:
      layers: 1
      name: gru
      units: 6
    separate: true
    space:
      discrete:
        fixed_sigma: true
        mu_activation: None
        mu_init: *id001
        sigma_activation: None
        sigma_init:
          name: const_initializer
          val: 0
  seed: 7
