"""Writes the files in this folder: `python make.py d3rlpy` and so on, with that trainer installed.

The versions were d3rlpy 2.8.1, rsl-rl-lib 6.1.0 and 2.3.3, rl-games 1.6.5, sbx-rl 0.28.0, Ray 2.61.0,
Sample Factory 2.1.1, and rl-starter-files at 317da04 (on the path) with torch-ac 1.4.0.

Each case is a folder with what its trainer saved, and `expected.json`: the observations of one episode, and
the trainer's greedy actions. Training is for a moment at most, so some weights are drawn anew.
"""

import base64
import copy
import copyreg
import json
import logging
import lzma
import os
import runpy
import shutil
import sys
import tempfile
import zipfile
from argparse import Namespace
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import yaml

HERE = Path(__file__).parent.absolute()
PENDULUM, CARTPOLE = "Pendulum-v1", "CartPole-v1"


def states_of(env_id):
    size = gym.make(env_id).observation_space.shape[0]
    states = np.random.default_rng(0).normal(size=(16, size)) * np.geomspace(0.1, 6, 16)[:, None]
    return states.round(2).astype("f")


def case(name, env_id, actions, observations=None, **more):
    shutil.rmtree(folder := HERE / name, ignore_errors=True)
    folder.mkdir()
    actions, space = np.array([np.asarray(one) for one in actions]), gym.make(env_id).action_space
    if isinstance(space, gym.spaces.Box):
        actions = actions.clip(space.low, space.high)
    observations = observations or states_of(env_id).astype(float).round(2).tolist()
    content = {"env": env_id, "observations": observations, "actions": actions.ravel().tolist(), **more}
    (folder / "expected.json").write_text(json.dumps(content))
    print(name, actions.ravel().round(2), file=sys.stderr)
    return folder


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace(str(Path.cwd()), "."))


def redraw(module):
    for tensor in module.parameters():
        tensor.data.normal_(0, 0.9 * tensor.shape[-1] ** -0.5 if tensor.ndim > 1 else 0.3)
        tensor.data += float(
            tensor.ndim == 1
            and any(isinstance(one, torch.nn.LayerNorm) and one.weight is tensor for one in module.modules())
        )


def d3rlpy_cases():
    from d3rlpy import algos, dataset, models, preprocessing

    def save(name, env_id, config):
        env, rng = gym.make(env_id), np.random.default_rng(0)
        env.action_space.seed(0)
        seen = rng.normal(0.3, 2, (200, *env.observation_space.shape)).astype("f")
        actions = np.array([env.action_space.sample() for _ in seen])
        data = dataset.MDPDataset(seen, actions, rng.normal(size=200), np.arange(200) % 50 == 49)
        algorithm = config.create()
        algorithm.fit(data, 5, 5, experiment_name=name, with_timestamp=False, show_progress=False)
        if env_id == CARTPOLE:
            for module in algorithm.impl.modules.get_torch_modules().values():
                redraw(module)
        algorithm.save(str(case(name, env_id, algorithm.predict(states_of(env_id))) / "model_20.d3"))

    def encoder(**options):
        return models.VectorEncoderFactory([8, 8], **options)

    def both(**options):
        return {"actor_encoder_factory": encoder(**options), "critic_encoder_factory": encoder()}

    scalers = {
        "observation_scaler": preprocessing.StandardObservationScaler(),
        "action_scaler": preprocessing.MinMaxActionScaler(),
    }
    save("d3rlpy_sac", PENDULUM, algos.SACConfig(**both(activation="swish", use_layer_norm=True), **scalers))
    save("d3rlpy_bc", PENDULUM, algos.BCConfig(encoder_factory=encoder(use_batch_norm=True)))
    quantiles = {"q_func_factory": models.QRQFunctionFactory(n_quantiles=4), "n_critics": 2}
    save("d3rlpy_cql", CARTPOLE, algos.DiscreteCQLConfig(encoder_factory=encoder(), **quantiles))
    save("d3rlpy_discrete_sac", CARTPOLE, algos.DiscreteSACConfig(**both(activation="tanh")))
    save("d3rlpy_iql", PENDULUM, algos.IQLConfig(**both(activation="gelu"), value_encoder_factory=encoder()))


def rsl_rl_cases():
    from importlib.metadata import version

    from rsl_rl import runners
    from tensordict import TensorDict

    is_old = version("rsl-rl-lib") < "3"

    class Noise:
        """The runner wants a batched env on tensors. The actions do not depend on which."""

        num_envs, num_actions, max_episode_length, cfg, device = 4, 1, 200, {}, "cpu"

        def get_observations(self):
            seen = 0.5 + 2 * torch.randn(4, 3)
            return (seen, {"observations": {}}) if is_old else TensorDict({"policy": seen}, [4])

        def step(self, actions):
            seen = self.get_observations()
            return seen[0] if is_old else seen, torch.randn(4), torch.zeros(4), {"observations": {}}

    def save(name, algorithm="PPO", **config):
        config |= {
            "seed": 42,
            "num_steps_per_env": 8,
            "save_interval": 50,
            "algorithm": {"class_name": algorithm},
        }
        runner = runners.OnPolicyRunner(Noise(), copy.deepcopy(config), log_dir=name)
        runner.git_status_repos = []
        if algorithm == "PPO":
            runner.learn(2)
        policy = runner.get_inference_policy()
        actor = runner.alg.policy if is_old else policy
        redraw(actor) if algorithm != "PPO" else None
        with torch.inference_mode():
            if is_old and actor.is_recurrent:
                actor.memory_a.hidden_states = None
            actor.reset()
            rows = torch.tensor(states_of(PENDULUM))[:, None]
            actions = [policy(row if is_old else TensorDict({"policy": row}, [1]))[0] for row in rows]
        folder = case(name, PENDULUM, actions)
        runner.save(str(folder / "model_1.pt"))
        # As Isaac Lab keeps them.
        write(folder / "params/agent.yaml", yaml.dump(config))
        write(folder / "params/env.yaml", yaml.dump({"scene": {"num_envs": 4}}))

    if is_old:
        sizes = {"actor_hidden_dims": [8, 8], "critic_hidden_dims": [8]}
        policy = {"class_name": "ActorCritic", "activation": "elu", **sizes}
        save("rsl_rl_2", policy=policy, empirical_normalization=True)
        policy = {"class_name": "ActorCriticRecurrent", "activation": "lrelu", "rnn_hidden_dim": 6, **sizes}
        save("rsl_rl_2_lstm", policy=policy, empirical_normalization=False)
        return

    def models(distribution, **actor):
        critic = {"class_name": "MLPModel", "hidden_dims": [8]}
        actor = {**critic, "hidden_dims": [8, 8], "distribution_cfg": distribution, **actor}
        return {"actor": actor, "critic": critic, "obs_groups": {"actor": ["policy"], "critic": ["policy"]}}

    gaussian = {"class_name": "GaussianDistribution"}
    save("rsl_rl_6", **models(gaussian, activation="elu", obs_normalization=True))
    memory = {"class_name": "RNNModel", "rnn_type": "gru", "rnn_hidden_dim": 6, "rnn_num_layers": 2}
    save(
        "rsl_rl_6_gru",
        **models({"class_name": "HeteroscedasticGaussianDistribution", "std_type": "log"}, **memory),
    )
    squashed = {"class_name": "SquashedGaussianDistribution", "action_range": [-1.5, 2.0]}
    save("rsl_rl_6_squashed", **models(squashed, activation="mish"))


def rl_games_cases():
    from rl_games.common import env_configurations, vecenv
    from rl_games.torch_runner import Runner

    class Envs(vecenv.IVecEnv):
        """In place of its Ray workers."""

        def __init__(self, env_id):
            self.envs = gym.make_vec(env_id, 2, vectorization_mode="sync")

        def step(self, actions):
            seen, rewards, ended, cut, _ = self.envs.step(actions)
            return seen, rewards.astype("f"), ended | cut, {}

        def reset(self):
            return self.envs.reset(seed=0)[0]

        def get_env_info(self):
            import gym as old

            seen, taken = self.envs.single_observation_space, self.envs.single_action_space
            taken = (
                old.spaces.Box(taken.low, taken.high) if taken.shape else old.spaces.Discrete(int(taken.n))
            )
            return {
                "observation_space": old.spaces.Box(seen.low, seen.high),
                "action_space": taken,
                "agents": 1,
            }

    def save(name, env_id, clip_actions=True, **network):
        vecenv.register(name, lambda *_, **__: Envs(env_id))
        env_configurations.register("openai_gym", {"vecenv_type": name})
        default, kind = {"name": "default"}, "continuous" if env_id == PENDULUM else "discrete"
        space = {"mu_activation": "None", "sigma_activation": "None", "mu_init": default, "fixed_sigma": True}
        space |= {"sigma_init": {"name": "const_initializer", "val": 0}, **network.pop("space", {})}
        mlp = {"units": [8, 8], "activation": "elu", "initializer": default}
        config = {
            "name": name, "env_name": "openai_gym", "env_config": {"name": env_id}, "device": "cpu",
            "device_name": "cpu", "reward_shaper": {}, "normalize_advantage": True, "normalize_input": True,
            "normalize_value": True, "gamma": 0.99, "tau": 0.9, "learning_rate": 0.001, "grad_norm": 1,
            "entropy_coef": 0, "e_clip": 0.2, "clip_value": False, "num_actors": 2, "horizon_length": 16,
            "minibatch_size": 32, "mini_epochs": 1, "critic_coef": 1, "lr_schedule": None, "max_epochs": 2,
            "bounds_loss_coef": 0, "torch_compile": False, "clip_actions": clip_actions,
        }  # fmt: skip
        params = {
            "seed": 7,
            "algo": {"name": f"a2c_{kind}"},
            "model": {"name": "continuous_a2c_logstd" if env_id == PENDULUM else "discrete_a2c"},
            "network": {"name": "actor_critic", "space": {kind: space}, "mlp": mlp, **network},
            "config": config,
        }
        runner = Runner()
        runner.load({"params": copy.deepcopy(params)})
        agent = runner.algo_factory.create(runner.algo_name, base_name="run", params=runner.params)
        agent.train()
        redraw(agent.model)
        agent.save(name)
        runner.params["config"]["env_info"] = Envs(env_id).get_env_info()
        player = runner.create_player()
        player.restore(f"{name}.pth")
        player.reset()
        folder = case(name, env_id, [player.get_action(torch.tensor(row), True) for row in states_of(env_id)])
        write(folder / "params/agent.yaml", yaml.dump({"params": params}))
        (folder / "nn").mkdir()
        shutil.copy(f"{name}.pth", folder / "nn")

    save("rl_games", PENDULUM)
    rnn = {"name": "lstm", "units": 6, "layers": 1, "before_mlp": True, "layer_norm": True}
    save("rl_games_lstm", PENDULUM, False, rnn=rnn, space={"mu_activation": "tanh", "fixed_sigma": False})
    rnn = {"name": "gru", "units": 6, "layers": 1}
    save("rl_games_gru", CARTPOLE, separate=True, rnn=rnn, normalization="layer_norm")


def without_paths(data, package):
    """Pickled closures name their source files. The folder is blanked, at the same length."""
    folder, entries = str(Path(package).parent).encode(), json.loads(data)
    for entry in entries.values():
        if isinstance(entry, dict) and ":serialized:" in entry:
            pickled = base64.b64decode(entry[":serialized:"]).replace(folder, b"_" * len(folder))
            entry[":serialized:"] = base64.b64encode(pickled).decode()
    return json.dumps(entries).replace(folder.decode(), "")


def sbx_cases():
    import flax.linen as nn
    import jax
    import sbx

    # A jitted function is pickled with 100 kB of code and the paths of its sources. Only its name is kept.
    jitted = type(jax.jit(abs))
    copyreg.pickle(jitted, lambda one: (copyreg.__newobj__, (jitted,), {"function_name": one.__name__}))

    def save(name, algorithm, env_id, **arguments):
        model = algorithm("MlpPolicy", env_id, seed=3, policy_kwargs={"net_arch": [8, 8], **arguments})
        attribute, rng = "qf_state" if algorithm is sbx.DQN else "actor_state", np.random.default_rng(1)
        state = getattr(model.policy, attribute)
        drawn = jax.tree.map(lambda one: one + rng.normal(0, 0.1, one.shape).astype("f"), state.params)
        setattr(model.policy, attribute, state.replace(params=drawn))
        folder = case(name, env_id, model.predict(states_of(env_id), deterministic=True)[0])
        model.save("agent.zip")
        with zipfile.ZipFile("agent.zip") as saved, zipfile.ZipFile(folder / "agent.zip", "w", 8) as packed:
            for entry in saved.namelist():
                content = saved.read(entry)
                packed.writestr(
                    entry, without_paths(content, jax.__path__[0]) if entry == "data" else content
                )

    save("sbx_ppo", sbx.PPO, PENDULUM)
    save("sbx_ppo_discrete", sbx.PPO, CARTPOLE, activation_fn=nn.elu)
    save("sbx_tqc", sbx.TQC, PENDULUM)
    save("sbx_td3", sbx.TD3, PENDULUM, activation_fn=nn.gelu)
    save("sbx_dqn", sbx.DQN, CARTPOLE)


def sample_factory_cases():
    from sample_factory.algo.learning.learner import Learner
    from sample_factory.algo.utils.action_distributions import argmax_actions
    from sample_factory.algo.utils.env_info import extract_env_info
    from sample_factory.algo.utils.make_env import make_env_func_batched
    from sample_factory.algo.utils.model_sharing import ParameterServer
    from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
    from sample_factory.envs.env_utils import register_env
    from sample_factory.model.model_utils import get_rnn_size

    def save(name, env_id, flags):
        register_env(env_id, lambda *_, **__: gym.make(env_id))
        argv = f"--env {env_id} --experiment {name} --device cpu --seed 5 {flags}".split()
        argv += ["--encoder_mlp_layers", "8", "8"]
        cfg = parse_full_cfg(parse_sf_args(argv)[0], argv)
        versions = torch.zeros(1, dtype=torch.int32)
        info = extract_env_info(make_env_func_batched(cfg, None), cfg)
        learner = Learner(cfg, info, versions, 0, ParameterServer(0, versions, True))
        learner.init()
        model, learner.env_steps = learner.actor_critic, 4096
        redraw(model)
        model.normalize_obs({"obs": 0.5 + 2 * torch.randn(32, states_of(env_id).shape[1])})
        learner.save()
        model.eval()
        memory, actions = torch.zeros(1, get_rnn_size(cfg)), []
        with torch.no_grad():
            for row in torch.tensor(states_of(env_id)):
                memory = model(model.normalize_obs({"obs": row[None]}), memory)["new_rnn_states"]
                actions.append(argmax_actions(model.action_distribution())[0])
        folder = case(name, env_id, actions)
        shutil.copytree(f"train_dir/{name}/checkpoint_p0", folder / "checkpoint_p0")
        write(folder / "config.json", json.dumps({**vars(cfg), "git_hash": "", "git_repo_name": ""}))

    save("sample_factory_gru", CARTPOLE, "--rnn_size 6 --decoder_mlp_layers 8")
    save(
        "sample_factory_lstm",
        PENDULUM,
        "--rnn_size 6 --rnn_type lstm --actor_critic_share_weights False --obs_scale 2",
    )
    save(
        "sample_factory",
        PENDULUM,
        "--use_rnn False --nonlinearity tanh --adaptive_stddev False --continuous_tanh_scale 0.5",
    )


def rllib_cases():
    # No cluster, no statistics, and no address but the loopback.
    os.environ.update(
        RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"
    )
    import ray
    from ray.rllib.algorithms import dqn, ppo, sac
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    ray.put = lambda value: value  # Only remote workers would read it.

    def save(name, config, env_id, filtered=False, **model):
        model = DefaultModelConfig(fcnet_hiddens=[8, 8], **model)
        config = config.environment(env_id).env_runners(num_env_runners=0).rl_module(model_config=model)
        if filtered:
            # Through `eval`, since a lambda is pickled with the path of its file.
            config.env_runners(
                env_to_module_connector=eval("lambda *_, **__: piece()", {"piece": MeanStdFilter})
            )
        algorithm = config.debugging(seed=9).build_algo()
        runner, actions = algorithm.env_runner, []
        redraw(algorithm.learner_group._learner.module["default_policy"])
        runner.set_state(algorithm.learner_group.get_state(components="learner/rl_module")["learner"] | {})
        runner.sample(num_timesteps=50)
        algorithm.save_to_path(Path(name).absolute())
        for piece in runner._env_to_module.connectors:
            piece._update_stats = False
        states = states_of(env_id)
        episode = SingleAgentEpisode(
            observation_space=runner.env.single_observation_space, action_space=runner.env.single_action_space
        )
        episode.add_env_reset(states[0])
        for following in (*states[1:], states[0]):
            given = {"rl_module": runner.module, "episodes": [episode], "explore": False, "shared_data": {}}
            outputs = runner.module.forward_inference(runner._env_to_module(batch={}, **given))
            outputs = runner._module_to_env(batch=outputs, **given)
            taken = outputs.pop("actions")
            actions.append(outputs.pop("actions_for_env", taken)[0])
            extra = {key: value[0] for key, value in outputs.items()}
            episode.add_env_step(following, taken[0], 0.0, extra_model_outputs=extra)
        folder = case(name, env_id, actions)
        kept = ("class_and_ctor_args.pkl", "learner_group/learner/rl_module/default_policy/*.pkl")
        for pattern in (*kept, "env_runner/state.pkl", "env_runner/env_to_module_connector/**/*.pkl"):
            for path in Path(name).glob(pattern):
                (target := folder / path.relative_to(name)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)

    save(
        "rllib_ppo",
        ppo.PPOConfig(),
        PENDULUM,
        filtered=True,
        head_fcnet_hiddens=[8],
        vf_share_layers=False,
        free_log_std=True,
    )
    save("rllib_lstm", ppo.PPOConfig(), PENDULUM, use_lstm=True, lstm_cell_size=6)
    save("rllib_sac", sac.SACConfig(), PENDULUM, fcnet_activation="swish", fcnet_use_layernorm=True)
    save("rllib_dqn", dqn.DQNConfig(), CARTPOLE)


def rl_starter_files_cases():
    import minigrid  # noqa: F401
    import utils

    def save(name, env_id, flags):
        sys.argv = ["train.py", *f"--algo ppo --env {env_id} --model {name} --seed 4 {flags}".split()]
        sys.argv += [
            "--procs",
            "1",
            "--frames",
            "32",
            "--frames-per-proc",
            "32",
            "--batch-size",
            "16",
            "--save-interval",
            "1",
        ]
        logging.getLogger().handlers.clear()
        runpy.run_module("scripts.train", run_name="__main__")
        # Small enough to keep: without the optimiser, and with weights that zip well.
        status = torch.load(path := f"storage/{name}/status.pt")
        del status["optimizer_state"]
        for tensor in status["model_state"].values():
            tensor.copy_(torch.randint(-1, 2, tensor.shape) * (torch.rand(tensor.shape) < 0.3) / 4)
        torch.save(status, path)
        env, seen, actions, values = gym.make(env_id), [], [], []
        parts = {"use_memory": "recurrence" in flags, "use_text": "text" in flags}
        agent = utils.Agent(env.observation_space, env.action_space, f"storage/{name}", True, **parts)
        agent.acmodel.register_forward_hook(lambda _, __, outputs: values.append(float(outputs[1])))
        observation = env.reset(seed=0)[0]
        for move in (0, 2, 1, 1, 2, 1):
            seen.append({"image": observation["image"].tolist(), "mission": observation["mission"]})
            actions.append(agent.get_action(observation))
            observation = env.step(move)[0]
        folder = case(name, env_id, actions, seen, values=values)
        write(folder / "log.txt", "".join(Path(f"storage/{name}/log.txt").read_text().splitlines(True)[2:4]))
        (folder / "status.pt.xz").write_bytes(lzma.compress(Path(path).read_bytes()))

    save("rl_starter_files", "MiniGrid-DoorKey-5x5-v0", "")
    save("rl_starter_files_text", "MiniGrid-GoToDoor-5x5-v0", "--text --recurrence 4")


def tianshou_cases():
    """Only the start of a log, as its example scripts write it."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("log") as writer:
        writer.add_text("args", str(Namespace(task=CARTPOLE, seed=11, hidden_sizes=[8, 8], lr=0.001)))
    shutil.copy(next(Path("log").iterdir()), HERE / "tianshou_events")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        globals()[f"{sys.argv[1]}_cases"]()
