"""Writes the files in this folder with skrl 2.1, d3rlpy 2.8 and Tianshou 2.1, which must be installed.

Each case is a folder with what its trainer saved, and `actions.json`: observations, and the greedy
actions that the trainer gave for them. The networks are tiny and trained for a moment at most.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import yaml

HERE = Path(__file__).parent.absolute()
PENDULUM, CARTPOLE = "Pendulum-v1", "CartPole-v1"


def states_of(env_id):
    size = gym.make(env_id).observation_space.shape[0]
    return (np.random.default_rng(0).normal(size=(16, size)) * np.geomspace(0.1, 6, 16)[:, None]).astype("f")


def case(name, env_id, actions):
    (folder := HERE / env_id / name).mkdir(parents=True)
    content = {"observations": states_of(env_id).tolist(), "actions": np.asarray(actions).tolist()}
    (folder / "actions.json").write_text(json.dumps(content))
    return folder


def skrl_case(name, env_id, kind, *, separate=True, apart=False, output="ACTIONS"):
    from skrl.envs.wrappers.torch import wrap_env
    from skrl.utils.runner.torch import Runner

    network = [{"name": "net", "input": "OBSERVATIONS", "layers": [8, 8], "activations": "elu"}]
    config = {
        "seed": 0,
        "models": {
            "separate": separate,
            "policy": {"class": kind, "network": network, "output": output},
            "value": {"class": "DeterministicMixin", "network": network, "output": "ONE"},
        },
        "memory": {"class": "RandomMemory", "memory_size": -1},
        "agent": {
            "class": "PPO",
            "rollouts": 64,
            "learning_rate": 0.01,
            "observation_preprocessor": "RunningStandardScaler",
            "observation_preprocessor_kwargs": None,
            "value_preprocessor": "RunningStandardScaler",
            "value_preprocessor_kwargs": None,
            "experiment": {"write_interval": 0, "checkpoint_interval": 256, "store_separately": apart},
        },
        "trainer": {"class": "SequentialTrainer", "timesteps": 256, "disable_progressbar": True},
    }
    runner = Runner(wrap_env(gym.make(env_id)), json.loads(json.dumps(config)))
    runner.run()
    agent = runner.agent
    agent.enable_training_mode(False)
    with torch.no_grad():
        outputs = agent.act(torch.tensor(states_of(env_id)), None, timestep=1, timesteps=1)[1]
    actions = outputs["net_output"].argmax(1) if env_id == CARTPOLE else outputs["mean_actions"].clamp(-2, 2)
    folder = case(name, env_id, actions)
    (folder / "checkpoints").mkdir()
    for path in Path(agent.experiment_dir).glob("checkpoints/[!o]*_256.pt"):
        shutil.copy(path, folder / "checkpoints")
    for path in Path(agent.experiment_dir).glob("checkpoints/obs*_256.pt"):
        shutil.copy(path, folder / "checkpoints")
    # Isaac Lab keeps the runner's config here.
    (folder / "params").mkdir()
    (folder / "params" / "agent.yaml").write_text(yaml.safe_dump(config))


def d3rlpy_case(name, env_id, config):
    import d3rlpy

    env, rng = gym.make(env_id), np.random.default_rng(0)
    env.action_space.seed(0)
    observations = rng.normal(0.3, 2, (200, *env.observation_space.shape)).astype("f")
    actions = np.array([env.action_space.sample() for _ in observations])
    dataset = d3rlpy.dataset.MDPDataset(
        observations, actions, rng.normal(size=200), np.arange(200) % 50 == 49
    )
    algorithm = config.create()
    algorithm.fit(dataset, 20, 20, experiment_name=name, with_timestamp=False, show_progress=False)
    folder = case(name, env_id, algorithm.predict(states_of(env_id)))
    algorithm.save_model(str(folder / "model.pt"))
    shutil.copy(Path("d3rlpy_logs") / name / "params.json", folder)


def d3rlpy_cases():
    from d3rlpy import algos, models, preprocessing

    def encoder(**options):
        return models.VectorEncoderFactory([8, 8], **options)

    def scalers(kind=preprocessing.StandardObservationScaler):
        return {"observation_scaler": kind(), "action_scaler": preprocessing.MinMaxActionScaler()}

    def both(**options):
        return {"actor_encoder_factory": encoder(**options), "critic_encoder_factory": encoder()}

    d3rlpy_case("d3rlpy_sac", PENDULUM, algos.SACConfig(**both(), **scalers()))
    d3rlpy_case("d3rlpy_td3", PENDULUM, algos.TD3Config(**both(activation="swish", use_layer_norm=True)))
    minmax = scalers(preprocessing.MinMaxObservationScaler)
    d3rlpy_case("d3rlpy_iql", PENDULUM, algos.IQLConfig(**both(), value_encoder_factory=encoder(), **minmax))
    d3rlpy_case("d3rlpy_bc", PENDULUM, algos.BCConfig(encoder_factory=encoder(use_batch_norm=True)))
    d3rlpy_case("d3rlpy_bcq", PENDULUM, algos.BCQConfig(**both(), imitator_encoder_factory=encoder()))
    d3rlpy_case("d3rlpy_dqn", CARTPOLE, algos.DQNConfig(encoder_factory=encoder(activation="tanh")))
    d3rlpy_case("d3rlpy_twin_dqn", CARTPOLE, algos.DQNConfig(encoder_factory=encoder(), n_critics=2))
    quantiles = models.QRQFunctionFactory(n_quantiles=4)
    d3rlpy_case("d3rlpy_qr", CARTPOLE, algos.DQNConfig(encoder_factory=encoder(), q_func_factory=quantiles))
    d3rlpy_case("d3rlpy_discrete_bcq", CARTPOLE, algos.DiscreteBCQConfig(encoder_factory=encoder()))


def tianshou_cases():
    from tianshou import algorithm
    from tianshou.algorithm.modelfree import ddpg, dqn, reinforce, sac
    from tianshou.algorithm.optim import AdamOptimizerFactory as Adam
    from tianshou.data import Batch
    from tianshou.utils.net import common, continuous

    def save(name, env_id, trainer):
        policy = trainer.policy.eval()
        with torch.no_grad():
            actions = policy.map_action(policy(Batch(obs=states_of(env_id), info={})).act)
        torch.save(trainer.state_dict(), case(name, env_id, actions) / "policy.pth")

    def net(inputs=3, **options):
        return common.Net(state_shape=inputs, hidden_sizes=[8, 8], **options)

    def critic(inputs=4):
        return continuous.ContinuousCritic(preprocess_net=net(inputs))

    box, choice = (gym.make(name).action_space for name in (PENDULUM, CARTPOLE))
    twins = {"policy_optim": Adam(), "critic": critic(), "critic_optim": Adam()}
    actor = continuous.ContinuousActorDeterministic(preprocess_net=net(), action_shape=1)
    policy = ddpg.ContinuousDeterministicPolicy(actor=actor, action_space=box)
    save("tianshou_ddpg", PENDULUM, algorithm.DDPG(policy=policy, **twins))
    actor = continuous.ContinuousActorProbabilistic(
        preprocess_net=net(norm_layer=torch.nn.LayerNorm),
        action_shape=1,
        unbounded=True,
        conditioned_sigma=True,
    )
    save(
        "tianshou_sac", PENDULUM, algorithm.SAC(policy=sac.SACPolicy(actor=actor, action_space=box), **twins)
    )
    policy = reinforce.ProbabilisticActorPolicy(
        actor=continuous.ContinuousActorProbabilistic(preprocess_net=net(), action_shape=1, unbounded=True),
        dist_fn=lambda pair: torch.distributions.Independent(torch.distributions.Normal(*pair), 1),
        deterministic_eval=True,
        action_space=box,
    )
    save("tianshou_ppo", PENDULUM, algorithm.PPO(policy=policy, critic=critic(3), optim=Adam()))
    streams = ({"hidden_sizes": [8]}, {"hidden_sizes": [8]})
    for name, options in {"tianshou_dqn": {}, "tianshou_dueling": {"dueling_param": streams}}.items():
        policy = dqn.DiscreteQLearningPolicy(model=net(4, action_shape=2, **options), action_space=choice)
        save(name, CARTPOLE, algorithm.DQN(policy=policy, optim=Adam(), target_update_freq=10))


if __name__ == "__main__":
    for env_id in (PENDULUM, CARTPOLE):
        shutil.rmtree(HERE / env_id, ignore_errors=True)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tianshou_cases()
        d3rlpy_cases()
        skrl_case("skrl_ppo", PENDULUM, "GaussianMixin", output="2 * tanh(ACTIONS)")
        skrl_case("skrl_shared", PENDULUM, "GaussianMixin", separate=False)
        skrl_case("skrl_apart", CARTPOLE, "CategoricalMixin", apart=True)
