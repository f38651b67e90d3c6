from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.envs.hierarchy.full_env import BODY, SUBGOAL, TARGET, TRAIL, Moment
from rollscope.episode import Episode
from rollscope.errors import MismatchError
from rollscope.files import existing_path
from rollscope.formats.hierarchy_runs import read_level
from rollscope.hierarchy.families import choose_handover
from rollscope.hierarchy.options import PairOptions
from rollscope.hierarchy.planning import plan_pair
from rollscope.hierarchy.scores import Tracking, find_culprit, measure_tracking, subgoal_field
from rollscope.specs import RolloutSpec
from tests.hierarchy import rail  # noqa: F401
from tests.hierarchy.runs import MAZE_HIGH, POINT_LOW, WAYPOINT_HIGH


def level(path):
    return read_level(existing_path(path))


def spec_of(low, high, ideal=False, **choices):
    plan = plan_pair(level(low), level(high), PairOptions(**choices))
    runnable = plan.ideal if ideal else plan.real
    return RolloutSpec(policy=runnable.policy, env=runnable.env, max_steps=1000)


def run(spec, seeds):
    return run_episodes(load_policy(spec), spec, seeds)


@pytest.fixture(scope="module")
def maze_episode():
    return run(spec_of(POINT_LOW, MAZE_HIGH), [3])[0]


def test_it_matches_stock_stable_baselines3_on_the_high_view(maze_episode):
    high, env = SAC.load(level(MAZE_HIGH).model), gym.make("rollscope/PointMaze_High-v0", low=POINT_LOW)
    observation, positions, done = env.reset(seed=3)[0], [], False
    while not done:
        positions.append(observation[:2])
        observation, _, terminated, truncated, info = env.step(
            high.predict(observation, deterministic=True)[0]
        )
        done = terminated or truncated
    decided_at = maze_episode.poses[:-1][maze_episode.signals["decision"], :2]
    assert decided_at == pytest.approx(np.array(positions), abs=1e-3)
    assert info["is_success"] and maze_episode.success


def test_its_actions_are_the_low_levels_own(maze_episode):
    offsets = maze_episode.signals["subgoal"] - maze_episode.poses[:-1, :2]
    seen = np.hstack([maze_episode.observations[:-1, :2], offsets])
    expected = PPO.load(level(POINT_LOW).model).predict(seen, deterministic=True)[0]
    assert maze_episode.actions == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize("view", ["Car_Discriminator", "CarMaze_High", "CarMaze_LowFinetune"])
def test_stable_baselines3_can_make_the_views_that_hold_a_frozen_level(view):
    assert make_vec_env(f"rollscope/{view}-v0", 2).reset().shape == (2, 4)


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_a_level_of_your_own_runs_with_the_statistics_beside_it(tmp_path):
    env = VecNormalize(make_vec_env("rollscope/Point_Low-v0"))
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32)
    model.save(tmp_path / "final_model.zip")
    env.save(tmp_path / "vecnormalize.pkl")
    (tmp_path / "level.json").write_text('{"role": "low", "body": "point"}')
    (episode,) = run(replace(spec_of(tmp_path, MAZE_HIGH), max_steps=1), [0])
    seen = np.append(episode.observations[0, :2], episode.signals["subgoal"][0] - episode.poses[0, :2])
    expected = model.predict(env.normalize_obs(seen), deterministic=True)[0]
    assert episode.actions[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("body", ["car", "ant"])
def test_an_episode_is_the_same_whatever_runs_beside_it(body):
    spec = replace(spec_of(f"demo/hierarchy/low/{body}-low_s0", WAYPOINT_HIGH), max_steps=70)
    alone, crowded = run(spec, [33])[0], run(spec, [0, 1, 2, 33])[-1]
    assert np.array_equal(alone.poses, crowded.poses)


@pytest.mark.parametrize(
    ("given", "low_k", "high_k", "expected"),
    [
        (7, 8, 9, (7, "your choice")),
        (None, 8, 9, (8, "the low level")),
        (None, None, 9, (9, "the high level")),
    ],
)
def test_k_is_yours_then_the_low_levels_then_the_high_levels(given, low_k, high_k, expected):
    low, high = replace(level(POINT_LOW), k=low_k), replace(level(MAZE_HIGH), k=high_k)
    handover, (k, *_) = choose_handover("point", low, high, k=given)
    assert (handover.k, k.source) == expected


@pytest.mark.parametrize(("high_range", "expected"), [(6.0, 6.0), (None, 2.0)])
def test_the_range_is_the_high_levels_then_the_low_levels(high_range, expected):
    low, high = replace(level(POINT_LOW), delta_max=2.0), replace(level(MAZE_HIGH), delta_max=high_range)
    assert choose_handover("point", low, high)[0].delta_max == expected


def test_a_maze_trained_on_sampled_goals_is_scored_on_the_fixed_one():
    high = replace(level(MAZE_HIGH), task_options={"sample_goals": True})
    plan = plan_pair(level("demo/hierarchy/low/car-low_s0"), high, PairOptions())
    assert (plan.real.env.id, plan.real.env.kwargs) == ("rollscope/CarMaze_Full-v0", {"sample_goals": False})


def test_goal_spaces_that_differ_are_named():
    with pytest.raises(MismatchError, match=r"goal spaces differ.*3 coordinates.*of 2"):
        plan_pair(replace(level(POINT_LOW), body="drone"), level(MAZE_HIGH), PairOptions())


def test_a_network_that_does_not_fit_its_body_shows_both_spaces():
    with pytest.raises(MismatchError, match=r"\b4\b.*\b28\b"):
        plan_pair(replace(level(POINT_LOW), body="ant"), level(MAZE_HIGH), PairOptions())


def test_the_ideal_low_level_reaches_every_subgoal_in_the_open():
    tracking = measure_tracking(run(spec_of(POINT_LOW, WAYPOINT_HIGH, ideal=True), [0, 1]), 0.27)
    assert (tracking.reached, tracking.falls) == (1, 0)


@pytest.mark.parametrize(
    ("fell", "expected"),
    [
        (False, Tracking(subgoals=2, reached=0.5, error=1.5, asked=3, falls=0, episodes=1)),
        (True, Tracking(subgoals=3, reached=1 / 3, error=3, asked=13 / 3, falls=1, episodes=1)),
    ],
)
def test_tracking_by_hand(fell, expected):
    poses = np.zeros((5, 6))
    poses[:, 0], poses[-1, 5] = range(5), fell
    signals = {"subgoal": np.array([[2, 0], [2, 0], [6, 0], [10, 0]]), "decision": np.array([1, 0, 1, 1])}
    episode = Episode(actions=np.zeros(4), rewards=np.zeros(4), poses=poses, signals=signals)
    assert measure_tracking([episode], 0.27) == expected


@pytest.mark.parametrize(
    ("real", "ideal", "culprit"),
    [(0.95, 0.5, "neither"), (0.4, 1, "low"), (0.4, 0.45, "high"), (0.2, 0.6, "both")],
)
def test_the_culprit(real, ideal, culprit):
    assert find_culprit(real, ideal) == culprit


def test_the_field_of_subgoals_leads_round_the_u():
    arrows = np.array(subgoal_field(spec_of(POINT_LOW, MAZE_HIGH), 0).arrows)
    x, y, east, north = arrows.T
    assert not ((x < 12) & (y > 4) & (y < 12)).any()
    assert east[(x < 8) & (y < 4)].mean() > 2 and east[(x > 6) & (y > 14)].mean() < -2
    assert north[(x > 14) & (y > 4) & (y < 12)].mean() > 2


def test_a_frame_shows_the_body_subgoal_trail_and_target_where_they_are(maze_episode):
    step = maze_episode.length // 2
    frame = gym.make("rollscope/PointMaze_Full-v0").unwrapped.draw_episode(maze_episode, step)
    moment = Moment.of_episode(maze_episode, step)

    def colour_at(point):
        # The view spans -5 to 21 on both axes.
        column, row = (np.array([point[0] + 5, 21 - point[1]]) * 480 / 26).astype(int)
        return frame[row, column].astype(int)

    between_decisions = maze_episode.poses[23, :2]
    assert colour_at(moment.pose.positions + np.array([0, -0.8])) == pytest.approx(BODY, abs=40)
    assert colour_at(moment.subgoal) == pytest.approx(SUBGOAL, abs=5)
    assert colour_at(moment.decided_at[1]) == pytest.approx(SUBGOAL, abs=5)
    assert colour_at(between_decisions) == pytest.approx(TRAIL, abs=40)
    assert colour_at((0, 12.1)) == pytest.approx(TARGET, abs=40)
