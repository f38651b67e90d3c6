from contextlib import closing
from dataclasses import fields
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm

from rollscope.imitation.ppo import (
    ActorCritic,
    RolloutBatch,
    Sampler,
    from_training_order,
    generalised_advantages,
    to_training_order,
)
from rollscope.policies.layered import LayeredPolicy
from rollscope.policies.protocol import PolicyInput
from rollscope.specs import EnvSpec


@st.composite
def batches(draw):
    """Each observation spells out its own env and time."""
    times, envs = draw(st.integers(1, 9)), draw(st.integers(1, 4))
    observations = np.stack(np.meshgrid(range(envs), range(times)), axis=2)
    endings = draw(arrays(int, (times, envs), elements=st.integers(0, 3)))
    numbers = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(times, envs))
    return RolloutBatch(
        observations=observations,
        actions=observations.sum(axis=2),
        next_observations=observations + 100,
        negative_log_probabilities=numbers,
        terminated=endings == 1,
        truncated=endings == 2,
    )


def advantages_of(batch, rewards, values, next_values, gamma, gae_lambda):
    endings = {"terminated": batch.terminated, "truncated": batch.truncated}
    return generalised_advantages(rewards, values, next_values, gamma=gamma, gae_lambda=gae_lambda, **endings)


@given(batches())
def test_training_order_is_env_major_and_reversible(batch):
    times, envs = batch.actions.shape
    flat = to_training_order(batch.observations)
    assert flat.tolist() == [[env, time] for env in range(envs) for time in range(times)]
    assert np.array_equal(from_training_order(flat, envs), batch.observations)


@given(batches())
def test_episodes_end_where_they_should_and_join_up_again(batch):
    times, envs = batch.actions.shape
    episodes = batch.episodes()
    for episode in episodes:
        ended = episode.terminated | episode.truncated
        assert len(set(episode.observations[:, 0])) == 1 and not ended[:-1].any()
        assert ended[-1] or episode.observations[-1, 1] == times - 1
    again = RolloutBatch.from_episodes(episodes, envs)
    for field in fields(batch):
        original, rebuilt = getattr(batch, field.name), getattr(again, field.name)
        assert rebuilt.dtype == original.dtype and np.array_equal(rebuilt, original)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        # The errors are 1 + 2 - 2 = 1, then 2 + 5 - 4 = 3 or 2 - 4 = -2, then 3 + 0 - 1 = 2.
        (None, [1 + 3.5 / 4, 3 + 2 / 4, 2]),
        ("truncated", [1 + 3 / 4, 3, 2]),
        ("terminated", [1 - 2 / 4, -2, 2]),
    ],
)
def test_advantages_by_hand(ending, expected):
    flags = {name: np.array([False, name == ending, False]) for name in ("terminated", "truncated")}
    found = generalised_advantages(
        np.array([1.0, 2, 3]),
        np.array([2.0, 4, 1]),
        np.array([4.0, 10, 0]),
        gamma=0.5,
        gae_lambda=0.5,
        **flags,
    )
    assert found.tolist() == expected


@given(batches(), st.floats(0, 1))
def test_with_lambda_one_an_advantage_is_the_return_minus_the_value(batch, gamma):
    rewards, envs = batch.negative_log_probabilities, batch.actions.shape[1]

    def value(env, time):
        return np.sin(3 * env + time)

    env, time = np.moveaxis(batch.observations, 2, 0)
    found = advantages_of(batch, rewards, value(env, time), value(env, time + 1), gamma, 1.0)
    expected = []
    for episode in batch.episodes():
        own, paid = episode.observations, episode.negative_log_probabilities
        last = 0 if episode.terminated[-1] else value(own[-1, 0], own[-1, 1] + 1)
        for step in range(len(paid)):
            future = [*paid[step:], last]
            expected.append(sum(gamma**k * term for k, term in enumerate(future)) - value(*own[step]))
    np.testing.assert_allclose(found, from_training_order(np.array(expected), envs), atol=1e-9)


def test_advantages_agree_with_stable_baselines3():
    from stable_baselines3.common.buffers import RolloutBuffer

    rng = np.random.default_rng(0)
    rewards, values, ends = rng.normal(size=(12, 3)), rng.normal(size=(13, 3)), rng.random((12, 3)) < 0.2
    buffer = RolloutBuffer(12, spaces.Box(0, 1), spaces.Discrete(2), "cpu", 0.9, 0.8, 3)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = rewards, values[:-1], ends[:-1]
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), ends[-1])
    found = generalised_advantages(
        rewards,
        values[:-1],
        values[1:],
        terminated=ends,
        truncated=np.zeros_like(ends),
        gamma=0.8,
        gae_lambda=0.9,
    )
    np.testing.assert_allclose(found, buffer.advantages, atol=1e-5)


def decided_policy(space, seed):
    torch.manual_seed(seed)
    observations = np.random.default_rng(seed).normal(3, 2, (32, 4)).astype(np.float32)
    policy = ActorCritic(observations, space, 8)
    policy.actor.layers[-1].weight.data *= 300
    return policy, observations


@given(st.integers(2, 9), st.integers(0, 999))
def test_stored_costs_agree_with_the_saved_policys_probabilities(count, seed):
    policy, observations = decided_policy(space := spaces.Discrete(count), seed)
    actions, costs = policy.sample(observations, np.random.default_rng(seed))
    saved = LayeredPolicy(*policy.as_network(), spaces.Box(-np.inf, np.inf, (4,)), space)
    step = PolicyInput(observations=observations, starts=np.ones(32, bool), rngs=[None] * 32, greedy=True)
    probabilities = saved.act(step).signals["probabilities"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(costs, -np.log(probabilities[range(32), actions]), atol=1e-4)


def test_actions_are_drawn_as_often_as_their_costs_say():
    policy, observations = decided_policy(spaces.Discrete(4), 1)
    actions, costs = policy.sample(observations[:1].repeat(20_000, axis=0), np.random.default_rng(0))
    shares = np.bincount(actions) / len(actions)
    assert np.ptp(shares) > 0.1
    np.testing.assert_allclose(shares[actions], np.exp(-costs), atol=0.012)


def test_a_clipped_action_has_the_mass_of_its_tail():
    policy, observations = decided_policy(spaces.Box(-2, 2, (1,)), 0)
    observations = observations.repeat(20, axis=0)
    actions, costs = policy.sample(observations, np.random.default_rng(0))
    gaussian = norm(policy.actor(torch.tensor(observations)).detach().numpy(), 1.0)
    expected = np.select(
        [actions == -2, actions == 2], [gaussian.cdf(-2), gaussian.sf(2)], gaussian.pdf(actions)
    )
    assert {-2, 2} < set(actions.ravel())
    np.testing.assert_allclose(np.exp(-costs), expected[:, 0], rtol=1e-4)


def test_the_sampler_keeps_last_observations_and_tells_the_endings_apart():
    def push_right(observations):
        return np.ones(len(observations), int), np.zeros(len(observations))

    sampler = partial(Sampler, EnvSpec(id="CartPole-v1"), 3, prepare=np.float32, rng=np.random.default_rng(0))
    with closing(sampler(max_steps=500)) as falling, closing(sampler(max_steps=4)) as capped:
        fallen, cut = falling.collect(push_right, 25), capped.collect(push_right, 8)
    assert fallen.terminated.sum() >= 6 and not fallen.truncated.any()
    assert (np.abs(fallen.next_observations[fallen.terminated][:, 2]) > 0.2).all()
    assert (np.abs(fallen.observations[1:][fallen.terminated[:-1]]) <= 0.05).all()
    assert [len(episode.actions) for episode in cut.episodes()] == [4] * 6 and not cut.terminated.any()
    for episode in fallen.episodes():
        assert np.array_equal(episode.observations[1:], episode.next_observations[:-1])
