"""Datasets that Minari itself wrote, in an env that is not the registered one."""

import json

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import rollscope
from rollscope.demos.drawing import draw_demonstration
from rollscope.envs.factory import make_base_env
from rollscope.envs.resolve import recorded_env
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.imitation.dataset import gather_dataset
from rollscope.rewards.api.episodes import gather_episodes
from rollscope.specs import EnvSpec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def steer(observation):
    cosine, sine, speed = observation[:3]
    return np.clip([-2 * np.arctan2(sine, cosine) - speed], -2, 2).astype(np.float32)


def light_pendulum():
    return gym.make("Pendulum-v1", g=1.0, max_episode_steps=60)


def wrapped_pendulum():
    env = gym.wrappers.RecordEpisodeStatistics(light_pendulum())
    return gym.wrappers.ClipReward(gym.wrappers.TimeAwareObservation(env, normalize_time=True), min_reward=-3)


def played(env, seed):
    seen, actions, rewards, done = [env.reset(seed=seed)[0]], [], [], False
    while not done:
        actions.append(steer(seen[-1]))
        observation, reward, _, done, _ = env.step(actions[-1])
        seen.append(observation)
        rewards.append(reward)
    last = np.arange(len(actions)) == len(actions) - 1
    columns = {"observations": np.array(seen), "actions": np.array(actions), "rewards": np.array(rewards)}
    return EpisodeBuffer(seed=seed, terminations=last & False, truncations=last, infos={}, **columns)


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def record(env, name, episodes=2):
        buffers = [played(env, seed) for seed in range(episodes)]
        minari.create_dataset_from_buffers(f"{name}-v0", buffers, env)
        return tmp_path / f"{name}-v0"

    return record


def assert_replays(path, env):
    for episode in open_demonstrations(path).episodes:
        env.reset(seed=episode.seed)
        steps = [env.step(action) for action in episode.actions]
        np.testing.assert_allclose([step[0] for step in steps], episode.observations[1:], atol=1e-6)
        np.testing.assert_allclose([step[1] for step in steps], episode.rewards)
        assert [step[3] for step in steps] == [False] * (episode.length - 1) + [True]


@pytest.mark.parametrize("make", [light_pendulum, wrapped_pendulum])
@pytest.mark.parametrize("named", [None, "Pendulum-v1"])
def test_dataset_are_in_the_env_that_was_recorded(record, make, named):
    path = record(make(), "one")
    assert_replays(path, make_base_env(gather_dataset([], [path], named).env))


def test_the_usual_env_keeps_its_usual_spec_and_is_not_mixed_with_another(record):
    usual, light = record(gym.make("Pendulum-v1"), "usual"), record(light_pendulum(), "light")
    assert gather_dataset([], [usual], None).env == EnvSpec(id="Pendulum-v1")
    with pytest.raises(MismatchError, match='"g": 1'):
        gather_dataset([], [usual, light], None)


def test_an_env_recorded_without_its_step_limit_has_none(record):
    path = record(light_pendulum(), "one")
    metadata = json.loads((file := path / "data" / "metadata.json").read_text())
    endless = gym.make("Pendulum-v1", max_episode_steps=-1).spec.to_json()
    file.write_text(json.dumps(metadata | {"env_spec": endless}))
    assert make_base_env(gather_dataset([], [path], None).env).spec.max_episode_steps is None


@pytest.mark.parametrize(
    "wrapper",
    [
        {"entry_point": "their_lab:Scale", "kwargs": {}},
        {"entry_point": "gymnasium.wrappers.rendering:RecordVideo", "kwargs": {}},
        {"entry_point": "gymnasium.wrappers:RecordVideo", "kwargs": {}},
        {"entry_point": "minigrid.wrappers:ViewSizeWrapper", "kwargs": None},
    ],
)
def test_a_wrapper_that_is_not_known_or_not_recorded_whole_is_refused(wrapper):
    with pytest.raises(UsageError, match=wrapper["entry_point"]):
        make_base_env(recorded_env("Pendulum-v1", {"additional_wrappers": [wrapper]})[0])


def test_conversions_keep_the_env_for_rollscope_and_for_minari(record, tmp_path):
    path = record(wrapped_pendulum(), "one")
    rollscope.open_demos(path).save(tmp_path / "dataset.pkl")
    assert_replays(path, make_base_env(gather_dataset([], [tmp_path / "dataset.pkl"], None).env))
    rollscope.open_demos(tmp_path / "dataset.pkl").save(tmp_path / "back-v0")
    assert_replays(path, minari.load_dataset("back-v0").recover_environment())


@pytest.mark.slow
def test_a_film_and_a_baseline_are_in_the_recorded_env(record, tmp_path):
    path = record(wrapped_pendulum(), "one")
    draw_demonstration(open_demonstrations(path), tmp_path / "film.mp4")  # It checks every step.
    shown, random = gather_episodes([path, "random"], rollout={"episodes": 2}).sets
    assert random.env == shown.env and random.episodes[0].observations.shape == (61, 4)


@pytest.mark.slow
def test_a_clone_scores_what_its_teacher_does_in_the_recorded_env(record, tmp_path):
    (run,) = rollscope.train("bc", demos=str(record(light_pendulum(), "one", 40)), out=tmp_path / "runs")
    learner = rollscope.load_imitator(run).evaluate(episodes=20, seed=0).rollouts["learner"]
    taught = [episode.true_return for episode in open_demonstrations(tmp_path / "one-v0").episodes[:20]]
    assert np.mean(learner.returns) == pytest.approx(np.mean(taught), rel=0.1)
