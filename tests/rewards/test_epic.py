from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from rollscope.engine.running import run_episodes
from rollscope.policies.baselines import RandomPolicy
from rollscope.rewards.auditing.epic import Distances, epic_distances, sample_transitions, true_reward
from rollscope.rewards.charts import distance_matrix
from rollscope.rewards.models.reward import NetworkInputs, Reward
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec
from tests.rewards.toys import episode_set


def random_play(env_id, episodes=4, **kwargs):
    env = EnvSpec(id=env_id, kwargs=kwargs)
    spec = RolloutSpec(policy=PolicySpec(kind="random"), env=env, max_steps=100)
    return episode_set(
        run_episodes(RandomPolicy(gym.make(env_id).action_space), spec, range(episodes)), env=env
    )


def reward_of(function, **fields):
    return Reward(name="", features=lambda steps: function(steps)[:, None], head=np.array([1.0, 0]), **fields)


def test_shaping_and_scale_are_ignored_and_negation_is_furthest():
    sets, rng = [random_play("Pendulum-v1")], np.random.default_rng(0)
    true, coverage = true_reward(sets), sample_transitions(sets, rng)

    def shaping(steps):
        potential = [
            50 * np.sin(3 * np.float64(states[:, 2])) for states in (steps.states, steps.next_states)
        ]
        return 0.99 * potential[1] - potential[0]

    shaped = reward_of(lambda steps: 7 * true.of(steps) + shaping(steps) + 3)
    others = [
        reward_of(lambda steps: -true.of(steps)),
        reward_of(lambda steps: steps.actions[:, 0]),
        reward_of(shaping),
    ]
    found = epic_distances([true, shaped, *others], coverage, rng)
    assert np.corrcoef(true.of(coverage), shaped.of(coverage))[0, 1] < 0.9
    assert found.values[0, :3] == pytest.approx([0, 0, 1], abs=1e-3)
    assert found.low[0, 3] < 0.5**0.5 < found.high[0, 3]
    assert np.isnan(found.values[0, 4])


def test_the_shortcut_for_state_only_nets_equals_the_full_canonical_form():
    rng = np.random.default_rng(0)
    coverage = sample_transitions([random_play("Pendulum-v1")], rng)
    general = reward_of(lambda steps: np.sin(9 * np.float64(steps.states[:, 2])))
    declared = replace(general, inputs=NetworkInputs(observation_shape=(3,)))
    assert epic_distances([general, declared], coverage, rng).values[0, 1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "MountainCarContinuous-v0", "Acrobot-v1"])
def test_a_true_reward_is_offered_only_where_it_gives_the_stored_rewards(env_id):
    played = random_play(env_id, 1)
    steps = sample_transitions([played], np.random.default_rng(0))
    assert true_reward([played]).of(steps).sum() == pytest.approx(played.true_returns[0], rel=1e-4)
    altered = replace(played.episodes[0], rewards=played.episodes[0].rewards + 1)
    assert true_reward([replace(played, episodes=[altered])]) is None


def test_a_distance_that_is_undefined_is_drawn_with_no_interval():
    values = np.array([[0.5, np.nan], [np.nan, np.nan]])
    found = Distances(
        names=["a", "b"], values=values, low=values - 0.1, high=values + 0.1, transitions=9, gamma=0.99
    )
    assert list(distance_matrix(found).data[0].hovertext[0]) == [
        "a and a<br>0.50 (95% interval 0.40 to 0.60)",
        "a and b<br>–",
    ]
