from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from rollscope.engine.replay import film_episode, replay_observations
from rollscope.engine.running import run_episodes
from rollscope.errors import EpisodeError
from rollscope.media.video import read_frames
from rollscope.policies.baselines import RandomPolicy
from rollscope.rollout_options import RolloutOptions
from rollscope.specs import EnvSpec, PolicySpec
from rollscope.user_code import import_modules
from rollscope.workspace.planning import plan_weightless


def random_episode(env_id, max_steps=20, **kwargs):
    import_modules(["tests.tiny_envs"])
    env = EnvSpec(id=env_id, kwargs=kwargs)
    spec = plan_weightless(
        "random", PolicySpec(kind="random"), env, (), RolloutOptions(max_steps=max_steps)
    ).spec
    return env, run_episodes(RandomPolicy(gym.make(env_id).action_space), spec, [3])[0]


@pytest.mark.parametrize(("env_id", "filmed_live"), [("TinyCount-v0", False), ("TinyUnseeded-v0", True)])
def test_frame_t_shows_state_t(env_id, filmed_live, tmp_path):
    env, episode = random_episode(env_id)
    assert (episode.film is not None) == filmed_live
    assert film_episode(env, episode, tmp_path / "film.mp4") == 10
    brightness = [frame.mean() for frame in read_frames(tmp_path / "film.mp4")]
    assert brightness == pytest.approx([40, 80, 120, 160], abs=4)


def test_a_replay_on_a_differently_configured_env_is_refused(tmp_path):
    env, episode = random_episode("Pendulum-v1")
    np.testing.assert_array_equal(list(replay_observations(env, episode)), episode.observations)
    with pytest.raises(EpisodeError, match=r"seed 3 .*step 1"):
        film_episode(replace(env, kwargs={"g": 3.7}), episode, tmp_path / "film.mp4")
    assert not list(tmp_path.iterdir())


def test_mujoco_is_drawn_from_its_poses_not_from_its_actions(tmp_path):
    env, episode = random_episode("Hopper-v4", max_steps=12, width=64, height=64)
    film_episode(env, episode, tmp_path / "scored.mp4")
    film_episode(env, replace(episode, actions=-episode.actions), tmp_path / "posed.mp4")
    film_episode(env, replace(episode, poses=None), tmp_path / "replayed.mp4")
    scored, posed, replayed = (
        np.array(list(read_frames(tmp_path / f"{name}.mp4")), float)
        for name in ("scored", "posed", "replayed")
    )
    np.testing.assert_array_equal(scored, posed)
    assert np.abs(scored - replayed).mean() < 1 < scored[0].std()
    assert np.abs(scored[0] - scored[-1]).max() > 20
