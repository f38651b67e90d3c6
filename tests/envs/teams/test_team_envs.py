"""The tasks as batches, as PettingZoo envs and in the episode engine; and other people's envs."""

import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils import seeding
from pettingzoo.test import parallel_api_test, parallel_seed_test
from PIL import ImageColor

from rollscope.engine.replay import film_episode
from rollscope.engine.running import run_episodes
from rollscope.envs.catalog import time_limit
from rollscope.envs.factory import make_base_env
from rollscope.envs.packages import GFOOTBALL
from rollscope.envs.resolve import resolve_env
from rollscope.envs.teams.canvas import agent_colour
from rollscope.envs.teams.catalog import make_team_batch, team_env
from rollscope.envs.teams.own_tasks import PARTICLE_TASKS
from rollscope.errors import MismatchError, MissingExtraError, RollscopeError, UsageError
from rollscope.media.video import read_frames
from rollscope.policies.baselines import NoopPolicy, RandomPolicy
from rollscope.specs import PolicySpec, RolloutSpec
from rollscope.teams.api import parallel_env
from rollscope.user_code import import_modules
from rollscope.views.theme import PALETTE

SHORT = {"episode_length": 12}
RANDOM_OPTIONS = {"spread": {"shuffle_landmarks": True}, "chase": {"prey_variance": 0.5, "n_preys": 2}}


def play(name, seeds, policy=RandomPolicy, **options):
    env, _ = resolve_env(name, options)
    spec = RolloutSpec(policy=PolicySpec(kind="random"), env=env, max_steps=1000)
    return env, run_episodes(policy(make_base_env(env).action_space), spec, seeds)


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("task", PARTICLE_TASKS)
def test_pettingzoos_api_and_seed_tests_pass(task, discrete):
    options = {**SHORT, **RANDOM_OPTIONS.get(task, {}), "use_discrete_action": discrete}
    parallel_api_test(parallel_env(task, **options), num_cycles=30)
    parallel_seed_test(lambda: parallel_env(task, **options), num_cycles=30)


def test_observations_have_the_published_sizes():
    sizes = {
        task: {space.shape[0] for space in parallel_env(task).observation_spaces.values()}
        for task in PARTICLE_TASKS
    }
    assert sizes == {task: {{"spread": 14, "bounce": 11, "intersection": 12}.get(task, 10)} for task in sizes}


@pytest.mark.parametrize("task", PARTICLE_TASKS)
def test_a_world_is_the_same_in_a_batch_that_pauses_it_as_alone(task):
    spec = team_env(task, {**RANDOM_OPTIONS.get(task, {}), "episode_length": 40})
    alone, batch, rng = make_team_batch(spec, 1), make_team_batch(spec, 3), np.random.default_rng(0)
    batch.reset(1, np.random.default_rng(9))
    batch.step([np.ones((3, 2))] * batch.size, np.array([False, True, False]))  # To be forgotten.
    for row in range(3):
        batch.reset(row, np.random.default_rng(row))
    alone.reset(0, np.random.default_rng(1))
    for active in rng.random((60, 3)) < 0.6:
        actions = list(rng.uniform(-1, 1, (batch.size, 3, 2)))
        together = batch.step(actions, active)
        if active[1]:
            apart = alone.step([own[1:2] for own in actions], active[1:2])
            np.testing.assert_allclose(together.rewards[1], apart.rewards[0], atol=1e-9)
        np.testing.assert_allclose(batch.get_poses()[1], alone.get_poses()[0], atol=1e-9)


@pytest.mark.parametrize("task", ["bounce", "compromise"])
def test_a_tethered_pair_starts_slack(task):
    batch = make_team_batch(team_env(task, {"line_length": 0.05}), 100)
    for row in range(100):
        batch.reset(row, seeding.np_random(row)[0])
    assert np.abs(np.diff(batch.positions)).max() <= 0.05
    assert batch.positions.imag.max() <= (0.5 if task == "bounce" else 1)


@pytest.mark.parametrize("task", PARTICLE_TASKS)
def test_the_engine_plays_the_episode_that_a_pettingzoo_loop_does(task):
    dense = {**SHORT, "use_dense_rewards": True}
    spec, (episode,) = play(task, [7], **dense)
    env, rewards = parallel_env(task, **dense), []
    env.reset(seed=7)
    for joint in episode.actions:
        _, paid, _, late, infos = env.step(dict(zip(env.agents, joint.reshape(-1, 2), strict=True)))
        rewards.append(list(paid.values()))
    assert not env.agents and episode.truncated and not episode.capped and all(late.values())
    assert episode.length == time_limit(spec) == 12
    assert episode.success == infos[env.possible_agents[0]]["is_success"]
    np.testing.assert_allclose(episode.signals["agent_rewards"], rewards, atol=1e-5)
    np.testing.assert_allclose(episode.rewards, np.mean(rewards, axis=1), atol=1e-9)
    np.testing.assert_array_equal(episode.observations[-1], env.state())

    frame = make_base_env(spec, render=True).unwrapped.draw_episode(episode, 12)
    for agent in range(len(env.possible_agents)):
        x, y = episode.poses[12, 2 * agent : 2 * agent + 2]
        column, row = (round(480 * (1.07 + along) / 2.14) for along in (x, -y))
        around = frame[max(row - 9, 0) : row + 9, max(column - 9, 0) : column + 9]
        assert (around == ImageColor.getrgb(agent_colour(agent))).all(axis=2).any()


def test_a_noop_team_stays_where_it_started():
    _, (episode,) = play("spread", [0], NoopPolicy, **SHORT)
    np.testing.assert_allclose(episode.poses[0], episode.poses[-1])


def test_agents_have_the_charts_colours():
    assert tuple(map(agent_colour, range(len(PALETTE)))) == PALETTE


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("gather", {"small_agents": True}, "gather.*small_agents.*spread"),
        ("spread", {"n_agent": 4}, r"n_agent\b.*n_agents\?"),
        ("spread", {"n_agents": 0}, "n_agents.*0.*1.*32"),
        ("spread", {"n_agents": True}, "n_agents.*True"),
        ("spread", {"n_agents": 2.5}, "n_agents.*2.5"),
        ("chase", {"prey_variance": float("nan")}, "prey_variance.*nan"),
        ("imitation", {"staged": "false"}, "staged.*'false'"),
        ("sprad", {}, r"sprad.*spread\?"),
        ("mpe2.simple_spread_v4", {"agents": 3}, "simple_spread_v4.*agents"),
    ],
)
def test_bad_options_are_refused_with_the_fix(task, options, message):
    with pytest.raises(UsageError, match=message):
        parallel_env(task, **options)


def test_equal_envs_have_one_spec_and_an_idle_option_gets_a_note():
    assert resolve_env("Spread", {"n_agents": 3}) == resolve_env("rollscope/Spread-v0")
    assert "changes nothing" in resolve_env("intersection", {"use_dense_rewards": True})[1][0]


@pytest.mark.skipif(GFOOTBALL.installed, reason="gfootball is installed")
def test_football_says_how_to_build_it():
    with pytest.raises(MissingExtraError, match="make football"):
        resolve_env("3v2football")


@pytest.mark.parametrize("name", ["untrusted_team", "untrusted_team:parallel_env", "mpe2.untrusted_team_v1"])
def test_a_name_alone_imports_nothing(name, tmp_path, monkeypatch):
    (tmp_path / "untrusted_team.py").write_text("parallel_env = None")
    monkeypatch.syspath_prepend(tmp_path)
    for find in (resolve_env, team_env):
        with pytest.raises(UsageError, match="--import"):
            find(name, {})
    assert "untrusted_team" not in sys.modules


def test_mpe2_with_unequal_agents_matches_its_own_loop_and_is_filmed(tmp_path):
    from mpe2 import simple_speaker_listener_v4

    spec, (episode,) = play("mpe2.simple_speaker_listener_v4", [3], max_cycles=5)
    env = simple_speaker_listener_v4.parallel_env(max_cycles=5)
    env.reset(seed=3)
    steps = [env.step(dict(zip(env.agents, joint.tolist(), strict=True))) for joint in episode.actions]
    np.testing.assert_allclose(
        episode.signals["agent_rewards"], [list(one[1].values()) for one in steps], 1e-6
    )
    assert episode.observations.shape == (6, 3 + 11) and episode.truncated and episode.success is None
    film_episode(spec, episode, tmp_path / "film.mp4")
    assert len(list(read_frames(tmp_path / "film.mp4"))) == 6


@pytest.mark.parametrize("name", ["relay", "relay:Relay", "track/relay-v0"])
def test_a_users_env_may_mix_spaces_and_lose_agents(name, monkeypatch):
    monkeypatch.setattr("rollscope.user_code._source_hashes", {})
    import_modules([str(Path(__file__).with_name("relay.py"))])
    batch = make_team_batch(team_env(name), 2)
    batch.reset(1, np.random.default_rng(0))
    actions = [np.array([0, 2]), np.array([[0, 0], [1.5, 9]])]
    steps = [batch.step(actions, np.array([False, True])) for _ in range(4)]
    assert [one.rewards[1].tolist() for one in steps] == [[7, 3.5], [7, 3.5], [0, 3.5], [0, 3.5]]
    assert [one.playing[1].tolist() for one in steps] == [[True, True], *[[False, True]] * 3]
    assert [(one.terminated[1], one.truncated[1]) for one in steps[2:]] == [(False, False), (False, True)]
    assert [view[1].tolist() for view in batch.observe()] == [[0] * 5, [4, 4]]

    _, (episode,) = play(name, [0], NoopPolicy)
    assert episode.rewards.tolist() == [3.5, 3.5, 1, 1]


@pytest.fixture
def masked(monkeypatch):
    monkeypatch.setattr("rollscope.user_code._source_hashes", {})
    import_modules([str(Path(__file__).with_name("masked.py"))])
    return "masked"


def test_an_env_that_observes_action_masks_is_refused_before_it_is_played(masked):
    with pytest.raises(MismatchError, match=r"left.*action_mask.*observation"):
        make_team_batch(team_env(masked, {"observed": True}), 1)


@pytest.mark.parametrize("step", [0, 2])
def test_a_mask_in_the_infos_is_refused_before_an_illegal_action(masked, step):
    with pytest.raises(RollscopeError, match=r"left.*action_mask.*info"):
        play(masked, range(8), forbids_from=step)


def test_a_mask_that_forbids_nothing_until_the_episode_is_over_is_harmless(masked):
    _, (episode,) = play(masked, [0], forbids_from=4)
    assert episode.rewards.tolist() == [1] * 4
