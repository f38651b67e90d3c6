"""Each fast simulator against the Gymnasium env that it stands for."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from rollscope.engine.replay import replay_observations
from rollscope.engine.running import run_episodes
from rollscope.envs import fast
from rollscope.envs.atari import baselines_atari, sb3_atari_wrappers
from rollscope.envs.catalog import known_env_ids
from rollscope.envs.factory import view_of
from rollscope.envs.fast import fast_simulator
from rollscope.policies.baselines import RandomPolicy
from rollscope.policies.protocol import PolicyOutput
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec
from tests.engine.identical import assert_identical

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


class Scripted:
    batch_size = 3
    takes_blocks = True

    def __init__(self, rule):
        self._rule = rule

    def act(self, step):
        return PolicyOutput(actions=self._rule(step.observations))


class Checksums(RandomPolicy):
    """Pixels are not stored, so this turns each observation into a signal."""

    batch_size = 2

    def act(self, step):
        sums = np.array([zlib.crc32(frames.tobytes()) for frames in step.observations], dtype=float)
        return PolicyOutput(actions=super().act(step).actions, signals={"value": sums})


def both_ways(policy, env, seeds, simulator, **options):
    assert fast_simulator(env) == simulator
    spec = RolloutSpec(policy=PolicySpec(kind="test"), env=env, **{"max_steps": 27_000, **options})
    quick = run_episodes(policy, replace(spec, code={"simulator": simulator}), seeds)
    assert_identical(quick, run_episodes(policy, spec, seeds), reward_tolerance=1e-9)
    return quick


def sb3_game(env_id, **kwargs):
    spec = EnvSpec(id=env_id, kwargs=kwargs)
    return replace(spec, wrappers=sb3_atari_wrappers(spec))


@pytest.mark.parametrize("count", [5, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("env_id", "rule", "terminations"),
    [
        ("CartPole-v1", lambda seen: (seen[:, 2] + seen[:, 3] > 0).astype(int), {True, False}),
        ("MountainCar-v0", lambda seen: 2 * (seen[:, 1] > 0), {True}),
        ("Acrobot-v1", lambda seen: 2 * (seen[:, 5] > 0), {True}),
        ("Pendulum-v1", lambda seen: 3 * np.sign(seen[:, 2:]), {False}),
    ],
)
def test_classic_control_as_arrays(env_id, rule, terminations, count):
    episodes = both_ways(Scripted(rule), EnvSpec(id=env_id), range(count), "arrays", epsilon=0.2)
    assert {episode.terminated for episode in episodes} >= terminations
    assert len(list(replay_observations(EnvSpec(id=env_id), episodes[0]))) == episodes[0].length + 1


@pytest.mark.parametrize(("count", "limit"), [(3, 60), pytest.param(5, 1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("body", ["HalfCheetah", "Hopper", "Swimmer", "Walker2d"])
def test_mujoco_as_a_batch(body, version, count, limit):
    env = EnvSpec(id=f"{body}-v{version}", kwargs={"max_episode_steps": limit})
    # These seeds share a row, so it is used again.
    seeds = [0, *range(1, 16 * count, 16)]
    policy = RandomPolicy(view_of(env).actions)
    policy.takes_blocks = False
    episodes = both_ways(policy, env, seeds, "mujoco-batch")
    assert any(episode.terminated for episode in episodes) == (body in ("Hopper", "Walker2d"))


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(sb3_game("BreakoutNoFrameskip-v4"), id="no sticky actions"),
        pytest.param(baselines_atari("ALE/Breakout-v5"), id="sticky actions", marks=pytest.mark.slow),
    ],
)
def test_whole_atari_games_driven_directly(env):
    episodes = both_ways(Checksums(view_of(env).actions), env, [0, 2], "ale-direct", max_steps=400)
    assert all(episode.terminated for episode in episodes)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(8))
def test_every_atari_game_driven_directly(part):
    games = [name for name in known_env_ids() if name.endswith("NoFrameskip-v4")]
    assert len(games) > 50
    for game in games[part::8]:
        env = sb3_game(game)
        both_ways(Checksums(view_of(env).actions), env, [0, 2], "ale-direct", max_steps=120)


@pytest.mark.parametrize(
    "env",
    [
        EnvSpec(id="Pendulum-v1", kwargs={"g": 3}),
        EnvSpec(id="CartPole-v1", wrappers=(WrapperSpec(name="hide_velocity"),)),
        EnvSpec(id="MountainCarContinuous-v0"),
        sb3_game("BreakoutNoFrameskip-v4", max_episode_steps=100),
        sb3_game("Breakout-v4"),
    ],
    ids=["arguments", "wrappers", "no array version", "a time limit", "a random frame skip"],
)
def test_a_changed_env_is_left_to_gymnasium(env):
    assert fast_simulator(env) is None


def test_an_installed_env_that_behaves_differently_is_left_to_gymnasium(monkeypatch):
    from gymnasium.envs.classic_control import pendulum

    monkeypatch.setattr(pendulum, "angle_normalize", lambda angle: 0.0)
    monkeypatch.setattr(fast, "_agrees_here", fast._agrees_here.__wrapped__)
    assert fast_simulator(EnvSpec(id="Pendulum-v1")) is None
    assert fast_simulator(EnvSpec(id="CartPole-v1")) == "arrays"
