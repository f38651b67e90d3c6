"""The words for Gymnasium's endings, on episodes whose course is known."""

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.episode import Episode
from rollscope.failures.known_envs import known_env


def words(env_id, episode):
    return known_env(env_id, (), episode).ending(episode, episode.observations[-1]).said_of(1)


def played(env_id, act):
    env = gym.make(env_id)
    seen, actions, rewards, ends = [env.reset(seed=1)[0]], [], [], ()
    while not any(ends):
        actions.append(act(env, seen[-1]))
        observation, reward, *ends, _ = env.step(actions[-1])
        seen.append(observation)
        rewards.append(reward)
    arrays = {"observations": np.array(seen), "actions": np.array(actions), "rewards": np.array(rewards)}
    return Episode(**arrays, terminated=bool(ends[0]))


def heuristic(env, seen):
    from gymnasium.envs.box2d import lunar_lander

    return lunar_lander.heuristic(env, seen)


def fidget(env, seen):
    return (1 if seen[2] > 0 else 3) if seen[6:8].all() else heuristic(env, seen)


@pytest.mark.parametrize(
    ("env_id", "act", "expected"),
    [
        ("LunarLander-v3", heuristic, "lands on the pad"),
        ("LunarLander-v3", lambda *_: 0, "crashes"),
        ("LunarLander-v3", lambda env, seen: heuristic(env, seen - np.eye(8)[1]), "hovers"),
        ("LunarLander-v3", fidget, "keeps firing"),
        ("BipedalWalker-v3", lambda *_: np.zeros(4), "falls forwards"),
        ("CartPole-v1", lambda *_: 0, "drops the pole"),
        ("CartPole-v1", lambda _, seen: int(seen[2] + seen[3] / 2 > 0.05), "off the track"),
    ],
)
def test_a_scripted_episode_is_called_what_it_does(env_id, act, expected):
    assert expected in words(env_id, played(env_id, act))


def test_a_pendulum_that_passes_slowly_over_the_top_does_not_balance():
    def ending(angles):
        seen = np.column_stack([np.cos(angles), np.sin(angles), np.gradient(angles)])
        return words(
            "Pendulum-v1", Episode(actions=np.zeros(200), rewards=-(angles[1:] ** 2), observations=seen)
        )

    assert ending(np.full(201, 0.3)) == "balances upright"
    assert ending(np.linspace(-9, 1, 201)) == "keeps spinning"


def test_an_env_whose_endings_were_changed_is_not_known():
    episode = played("CartPole-v1", lambda *_: 0)
    assert known_env("CartPole-v1", ["length"], episode)
    assert not known_env("CartPole-v1", ["x_threshold"], episode)


@pytest.mark.slow
def test_the_zoos_a2c_hopper_falls_backwards_on_its_first_landing_or_forwards_later(corpus):
    found = rollscope.find_failures(corpus / "zoo/a2c/Hopper-v3_1/Hopper-v3.zip", episodes=40)
    lengths = dict(zip(found.rollout.seeds, found.rollout.lengths, strict=True))
    forwards, backwards = found.groups
    assert "forwards" in forwards.name and "backwards" in backwards.name
    assert max(map(lengths.get, backwards.seeds)) < 160 < min(map(lengths.get, forwards.seeds))
