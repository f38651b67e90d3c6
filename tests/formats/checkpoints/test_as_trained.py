"""Against each library's own loop, where it does something that one would not expect."""

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common import atari_wrappers
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from rollscope.engine.policy_loaders import load_policy, network_path
from rollscope.engine.running import run_episodes
from rollscope.envs.atari import cleanrl_atari_wrappers
from rollscope.envs.factory import make_base_env, view_of, wrap_env
from rollscope.formats.checkpoints.env_names import env_in_path
from rollscope.formats.plan import QuestionError
from rollscope.specs import EnvSpec
from tests.engine.test_fast_simulators import Checksums, both_ways
from tests.formats.checkpoints.agents import plan, play, rollout_spec, save_ppo
from tests.formats.checkpoints.test_planning import configure, stock_actions

SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 8}}
OWN = """
    import gymnasium as gym
    import numpy as np
    import torch
    from gymnasium import spaces
    from stable_baselines3.common import distributions
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.sac.policies import SACPolicy

    class Paid(gym.Env):
        "Shows noise, and pays the action that it is given."
        observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (1,))

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            space = self.observation_space
            seen = self.np_random.uniform(space.low, space.high).astype(space.dtype)
            return seen, float(np.sum(action)), False, False, {}

    class Dial(Paid):
        action_space = spaces.Discrete(3, start=-1)

    class Dials(Paid):
        action_space = spaces.MultiDiscrete([3, 2], start=[5, -1])

    class Grid(Paid):
        observation_space = spaces.Box(0, 9, (2, 3, 4), np.uint8)

    class Camera(Paid):
        observation_space = spaces.Box(0, 255, (4, 5, 3), np.uint8)

    class Halved(distributions.DiagGaussianDistribution):
        def sample(self):
            return self.mode() / 2

    class Contrary(distributions.SquashedDiagGaussianDistribution):
        def mode(self):
            return -super().mode()

    class Squashed(ActorCriticPolicy):
        def _build(self, schedule):
            self.action_dist = distributions.SquashedDiagGaussianDistribution(1)
            super()._build(schedule)

    class SamplesItsOwnWay(ActorCriticPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.action_dist = Halved(1)

    class ContraryActor(SACPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.actor.action_dist = Contrary(1)

    class Gentle(SACPolicy):
        def unscale_action(self, action):
            return action / 3

    class Hooked(ActorCriticPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.features_extractor = torch.nn.Softsign()
            self.pi_features_extractor = torch.nn.Identity()

    class Narrow(ActorCriticPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs, net_arch=[3])
"""


@pytest.fixture
def own(own_module):
    return __import__(own_module(OWN))


def saved(model, path):
    """Fresh output layers are almost zero, and would let a wrong network pass."""
    torch.manual_seed(0)
    for tensor in model.policy.parameters():
        tensor.data.normal_(0, 0.5 * tensor[0].numel() ** -0.5)
    model.save(path)
    return model


@pytest.mark.parametrize("in_numpy", [True, False])
@pytest.mark.parametrize(("algorithm", "env"), [(PPO, "Dial"), (DQN, "Dial"), (PPO, "Dials")])
def test_an_action_space_is_counted_from_zero_whatever_its_start(algorithm, env, in_numpy, own, tmp_path):
    stock = make_vec_env(getattr(own, env))
    model = saved(algorithm("MlpPolicy", stock), tmp_path / "agent.zip")
    planned = plan(tmp_path / "agent.zip", env=f"{own.__name__}:{env}")
    code = network_path(planned.policy, planned.env) if in_numpy else {}
    spec = rollout_spec(planned, max_steps=8, code=code)
    (episode,) = run_episodes(load_policy(spec), spec, [0])
    assert episode.true_return == stock_actions(model, stock, 8).sum()


@pytest.mark.parametrize("name", ["Squashed", "ContraryActor", "Gentle", "Hooked", "Narrow"])
def test_a_subclass_acts_as_its_own_predict_does(name, own, tmp_path):
    kind, stock = getattr(own, name), make_vec_env(own.Paid)
    algorithm = SAC if issubclass(kind, own.SACPolicy) else PPO
    model = saved(algorithm(kind, stock), tmp_path / "agent.zip")
    planned = plan(tmp_path / "agent.zip", env=f"{own.__name__}:Paid")
    (episode,) = play(planned, max_steps=5)
    np.testing.assert_allclose(episode.actions, stock_actions(model, stock, 5), atol=1e-6)
    assert network_path(planned.policy, planned.env) == {}
    assert "value" in episode.signals or name != "Narrow"


def test_a_subclass_samples_from_its_own_distribution(own, tmp_path):
    model = saved(PPO(own.SamplesItsOwnWay, stock := make_vec_env(own.Paid)), tmp_path / "agent.zip")
    (episode,) = play(plan(tmp_path / "agent.zip", env=f"{own.__name__}:Paid"), max_steps=5, mode="sample")
    np.testing.assert_allclose(episode.actions, stock_actions(model, stock, 5) / 2, atol=1e-6)


@pytest.mark.parametrize(("env", "order"), [("Grid", None), ("Grid", "first"), ("Camera", None)])
def test_grids_are_stacked_along_the_axis_that_training_used(env, order, own, tmp_path):
    stock = VecFrameStack(make_vec_env(getattr(own, env)), 2, order)
    model = saved(PPO("MlpPolicy", stock), tmp_path / "agent.zip")
    stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2, "channels_order": order}}
    configure(tmp_path, **({"vec_env_wrapper": [stack]} if order else {"frame_stack": 2}))
    (episode,) = play(plan(tmp_path / "agent.zip", env=f"{own.__name__}:{env}"), max_steps=4)
    np.testing.assert_allclose(episode.actions, stock_actions(model, stock, 4), atol=1e-5)


@pytest.mark.parametrize("transposed", [True, False])
def test_statistics_of_images_apply_on_either_side_of_the_transpose(transposed, own, tmp_path):
    inner = make_vec_env(own.Camera)
    stock = VecNormalize(VecTransposeImage(inner) if transposed else inner)
    stock_actions(model := saved(PPO("MlpPolicy", stock), tmp_path / "agent.zip"), stock, 30)
    stock.training = False
    stock.save(tmp_path / "vecnormalize.pkl")
    (episode,) = play(plan(tmp_path / "agent.zip", env=f"{own.__name__}:Camera"), max_steps=4)
    np.testing.assert_allclose(episode.actions, stock_actions(model, stock, 4), atol=1e-5)


def test_the_zoo_samples_on_minigrid(tmp_path):
    from minigrid.wrappers import FlatObsWrapper

    save_ppo(tmp_path / "MiniGrid-Empty-5x5-v0.zip", FlatObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")))
    assert plan(tmp_path).default_mode == "greedy"
    configure(tmp_path, "MiniGrid-Empty-5x5-v0", env_wrapper="minigrid.wrappers.FlatObsWrapper")
    assert plan(tmp_path).default_mode == "sample"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"env_kwargs": None, "eval_env_kwargs": None}, {"g": 1, "max_episode_steps": 9}),
        ({"env_kwargs": {"g": 2}}, {"g": 2}),
        ({"env_kwargs": {"g": 2, "max_episode_steps": 9}, "eval_env_kwargs": {"g": 3}}, {"g": 3}),
    ],
)
def test_the_zoos_env_arguments_replace_one_another(arguments, expected, tmp_path):
    save_ppo(tmp_path / "agent.zip", "Pendulum-v1")
    configure(tmp_path, env_kwargs={"g": 1, "max_episode_steps": 9})
    (tmp_path / "args.yml").write_text(yaml.safe_dump({"env": "Pendulum-v1", **arguments}))
    assert plan(tmp_path).env.kwargs == expected


def frames_of(planned):
    return wrap_env(make_base_env(planned.env), planned.env)


def atari_agent(folder, games, length, wrapper_skip=4, **env_kwargs):
    """Its zip holds what Monitor leaves of so many games."""
    options = {"wrapper_kwargs": {"frame_skip": wrapper_skip}, "env_kwargs": env_kwargs}
    stock = VecFrameStack(make_atari_env("ALE/Breakout-v5", **options), 4)
    model = PPO("CnnPolicy", stock, n_steps=64, policy_kwargs=SMALL_CNN)
    model.ep_info_buffer = [{"r": 1, "l": length, "t": 2.0 * game} for game in range(1, games + 1)][-100:]
    model.num_timesteps = games * length // wrapper_skip
    model.save(folder / "ppo_Breakout-v5.zip")
    return stock


@pytest.mark.slow
def test_long_games_leave_open_whether_the_game_skipped_frames(tmp_path):
    atari_agent(tmp_path, 300, 900)
    with pytest.raises(QuestionError, match="frameskip") as asked:
        plan(tmp_path)
    for answer in asked.value.answers:
        assert plan(tmp_path, env_kwargs=answer.overrides.env_kwargs).env.wrappers[0].kwargs == {}


@pytest.mark.parametrize(
    "training",
    [
        {"games": 300, "length": 200},
        pytest.param({"games": 0, "length": 0}, marks=pytest.mark.slow),
        pytest.param({"games": 3, "length": 200}, marks=pytest.mark.slow),
        pytest.param({"games": 3, "length": 200, "wrapper_skip": 1}, marks=pytest.mark.slow),
        pytest.param({"games": 300, "length": 900, "wrapper_skip": 1}, marks=pytest.mark.slow),
        pytest.param({"games": 3, "length": 700, "frameskip": 1}, marks=pytest.mark.slow),
    ],
)
def test_an_action_lasts_as_many_frames_as_under_make_atari_env(training, tmp_path):
    stock = atari_agent(tmp_path, **training)
    ours = frames_of(plan(tmp_path))
    stock.seed(1)
    np.testing.assert_array_equal(ours.reset(seed=1)[0], stock.reset()[0])
    for action in (2, 3, 0, 2):
        np.testing.assert_array_equal(ours.step(action)[0], stock.step([action])[0][0])


@pytest.mark.parametrize(
    ("path", "env"),
    [
        ("runs/ALE/Breakout-v5__dqn_atari__1__1700000000/dqn_atari.cleanrl_model", "ALE/Breakout-v5"),
        ("ppo_SpaceInvaders-v5.zip", "ALE/SpaceInvaders-v5"),
        ("runs/Breakout-v5__ppo_atari_envpool__1__1700000000/agent.pt", "BreakoutNoFrameskip-v4"),
    ],
)
def test_the_slash_of_an_atari_id_may_have_made_a_folder(path, env, tmp_path):
    assert env_in_path(tmp_path / path) == env


def test_cleanrls_frames_equal_those_of_its_own_wrappers(tmp_path):
    import cv2

    layers = [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
    convolutions = [part for layer in layers for part in (torch.nn.Conv2d(*layer), torch.nn.ReLU())]
    head = [torch.nn.Flatten(), torch.nn.Linear(3136, 8), torch.nn.ReLU(), torch.nn.Linear(8, 4)]
    (run := tmp_path / "ALE/Breakout-v5__dqn_atari__1__1700000000").mkdir(parents=True)
    network = torch.nn.Sequential(*convolutions, *head)
    torch.save(network.state_dict(prefix="network."), run / "dqn_atari.cleanrl_model")
    ours = frames_of(plan(run))

    stock = atari_wrappers.MaxAndSkipEnv(atari_wrappers.NoopResetEnv(gym.make("ALE/Breakout-v5")))
    stock = atari_wrappers.FireResetEnv(atari_wrappers.EpisodicLifeEnv(stock))
    stock = gym.wrappers.TransformObservation(
        gym.wrappers.ResizeObservation(stock, (84, 84)),
        lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY),
        spaces.Box(0, 255, (84, 84), np.uint8),
    )
    stock = gym.wrappers.FrameStackObservation(stock, 4)
    seen, theirs, is_over, lives = ours.reset(seed=2)[0], stock.reset(seed=2)[0], False, 0
    while not is_over:
        np.testing.assert_array_equal(seen.transpose(2, 0, 1), theirs)
        seen, _, is_over, *_ = ours.step(3)
        theirs, _, lost_a_life, *_ = stock.step(3)
        if lost_a_life:
            theirs, lives = stock.reset()[0], lives + 1
    assert lives > 1


@pytest.mark.slow
def test_cleanrls_frames_are_the_same_when_the_emulator_is_driven_directly():
    env = EnvSpec(id="BreakoutNoFrameskip-v4", wrappers=cleanrl_atari_wrappers())
    both_ways(Checksums(view_of(env).actions), env, [0], "ale-direct", max_steps=80)
