agent:
  class: PPO
  experiment:
    checkpoint_interval: 256
    store_separately: true
    write_interval: 0
  learning_rate: 0.01
  observation_preprocessor: RunningStandardScaler
  observation_preprocessor_kwargs: null
  rollouts: 64
  value_preprocessor: RunningStandardScaler
  value_preprocessor_kwargs: null
memory:
  class: RandomMemory
  memory_size: -1
models:
  policy:
    class: CategoricalMixin
    network: &id001
    - activations: elu
      input: OBSERVATIONS
      layers:
      - 8
      - 8
      name: net
    output: ACTIONS
  separate: true
  value:
    class: DeterministicMixin
    network: *id001
    output: ONE
seed: 0
trainer:
  class: SequentialTrainer
  disable_progressbar: true
  timesteps: 256
