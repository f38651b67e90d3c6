import numpy as np
import pytest
from gymnasium import spaces

from rollscope.errors import MismatchError
from rollscope.learning.cloning import clone_behaviour
from rollscope.policies.protocol import PolicyInput


def cloned(observations, actions, space, **options):
    rng = np.random.default_rng(0)
    return clone_behaviour(observations, actions, space, prepare=lambda seen: seen, rng=rng, **options)


def acted(clone, observations, greedy=True):
    rngs = [np.random.default_rng(row) for row in range(len(observations))]
    starts = np.ones(len(observations), bool)
    return clone.act(PolicyInput(observations=observations, starts=starts, rngs=rngs, greedy=greedy)).actions


def test_a_continuous_rule_is_recovered_inside_the_action_box():
    observations = np.random.default_rng(0).normal(100, 10, size=(500, 2)).astype(np.float32)
    clone = cloned(
        observations, (observations[:, :1] - 100) / 10, spaces.Box(-1, 1, (1,)), updates=200, width=32
    )
    actions = acted(clone, np.float32([[95, 100], [105, 100], [125, 100]]))
    assert actions[:, 0] == pytest.approx([-0.5, 0.5, 1], abs=0.1)
    assert actions.max() <= 1


def test_sampled_actions_follow_the_demonstrated_frequencies():
    observations, actions = np.zeros((1000, 1), np.float32), 5 + (np.arange(1000) % 4 == 0)
    clone = cloned(observations, actions, spaces.Discrete(2, start=5), updates=150, width=32)
    assert set(acted(clone, observations[:9])) == {5}
    assert np.mean(acted(clone, observations, greedy=False) == 6) == pytest.approx(0.25, abs=0.06)


def test_the_best_weights_are_kept_when_it_overfits():
    rng, losses = np.random.default_rng(0), []
    observations = rng.normal(size=(50, 8)).astype(np.float32)

    def record(done, total, **metrics):
        losses.extend([metrics["clone_validation_loss"]] if metrics else [])

    clone = cloned(observations, rng.integers(2, size=50), spaces.Discrete(2), updates=100, progress=record)
    assert clone.validation_loss == min(losses) < losses[-1] / 1.5


def test_frames_are_cloned():
    sides = np.arange(20) % 2
    frames = np.zeros((20, 84, 84, 4), np.uint8)
    frames[sides == 0, :, :40], frames[sides == 1, :, 44:] = 255, 255
    assert acted(cloned(frames, sides, spaces.Discrete(2), updates=8), frames[:4]).tolist() == [0, 1, 0, 1]


def test_actions_outside_the_envs_space_are_named():
    with pytest.raises(MismatchError, match="Discrete"):
        cloned(np.zeros((20, 1), np.float32), np.arange(20), spaces.Discrete(3), updates=1)
