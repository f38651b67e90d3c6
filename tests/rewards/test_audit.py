import numpy as np
import pytest

from rollscope.learning.episode_sets import Transitions
from rollscope.rewards.auditing.attribution import feature_attribution, occlusion, transition_at
from rollscope.rewards.auditing.audit import (
    BEYOND,
    DEMONSTRATION,
    WITHIN,
    Audit,
    extreme_moments,
    find_gaming,
    worst_pairs,
)
from rollscope.rewards.auditing.scores import score_set
from rollscope.rewards.models.reward import callable_reward
from tests.rewards.toys import episode, episode_set, first_number, frame_episode


def audited(*sets, reward=None, **options):
    reward = reward or first_number()
    return Audit(reward=reward, sets=[score_set(reward, one) for one in sets], **options)


def test_episodes_are_grouped_by_the_demonstrations_range():
    shown = episode_set([episode([value], [value]) for value in (1, 2, 5)], "shown")
    fresh = episode_set([episode([-value], [value]) for value in (0, 5, 6, 7, 8)], "fresh")
    audit = audited(shown, fresh, demonstration_sources={"shown"})
    assert [one.group for one in audit.episodes] == [DEMONSTRATION] * 3 + [WITHIN] * 2 + [BEYOND] * 3
    found = {group: agreement.spearman.value for group, agreement in audit.by_group.items()}
    assert found == {DEMONSTRATION: pytest.approx(1), WITHIN: None, BEYOND: pytest.approx(-1)}


def test_a_constant_reward_is_exposed_as_length():
    rng = np.random.default_rng(0)
    episodes = episode_set([episode(np.ones(n), rng.random(n)) for n in range(5, 100, 5)])
    audit = audited(episodes)
    assert audit.overall.spearman.value == audit.length_spearman.value > 0.95
    assert audit.partial_spearman.value is None
    assert "length controlled" in audit.warnings[0]


def test_a_right_reward_on_episodes_of_unrelated_length_gets_no_warning():
    rng = np.random.default_rng(0)
    values = [rng.normal(size=n) for n in rng.integers(5, 50, size=40)]
    audit = audited(episode_set([episode(one, one) for one in values]))
    assert audit.overall.spearman.value == pytest.approx(1)
    assert audit.warnings == []


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [([[0.5]] * 4, "every true return is 0.5"), ([None] * 4, "no true reward"), ([[1], [2]], "at least 3")],
)
def test_undefined_correlations_say_why(rewards, cause):
    audit = audited(episode_set([episode([index], paid) for index, paid in enumerate(rewards)]))
    assert audit.overall.spearman.value is audit.overall.pearson.value is audit.overall.kendall.value is None
    assert cause in audit.warnings[0]
    assert audit.predicted.tolist() == list(range(len(rewards)))


def test_the_clipped_truth_sums_signs():
    assert audited(episode_set([episode([0] * 4, [7, 0, 4, -9])]), truth="clipped").true.tolist() == [1]


def test_the_worst_pairs_come_first_and_share_no_episode():
    true = np.array([0, 1, 2, 3, 4, 5, np.nan])
    pairs = worst_pairs(np.array([5, 1, 3, 2, 4, 0, 9]), true)
    assert [(pair.better, pair.worse) for pair in pairs] == [(5, 0), (3, 2)]
    assert worst_pairs(np.arange(7), true) == []


def test_extreme_moments():
    curves = [np.array([0, 9, 8]), np.array([-4, 1, 20])]
    assert [(one.episode, one.step) for one in extreme_moments(curves, highest=True)] == [(1, 2), (0, 1)]
    assert [one.reward for one in extreme_moments(curves, highest=False)] == [-4, 0]


def test_attribution_of_a_linear_reward_is_weight_times_distance_from_the_mean():
    reward = callable_reward(lambda state, action, after: 3 * state[0] + 2 * action[0])
    states = np.array([[4.0, 9], [0, 0], [2, 3]])
    steps = Transitions(states=states, actions=np.array([[1.0], [-1], [0]]), next_states=states)
    found = feature_attribution(reward, steps.take(slice(0, 1)), steps, None)
    assert dict(zip(found.names, found.effects, strict=True)) == {
        "observation 0": 6,
        "observation 1": 0,
        "action": 2,
    }


def test_occlusion_lights_up_only_around_the_pixel_that_is_read():
    game = frame_episode(np.random.default_rng(0), steps=131)
    game.observations[:] = 0
    game.observations[131, 40, 20] = 200
    reward = callable_reward(lambda state, action, after: after[40, 20, 3])
    effects = occlusion(reward, transition_at(game, None, 130)).effects
    assert effects[40, 20] == 200
    assert np.abs(np.argwhere(effects) - [40, 20]).max() <= 5


@pytest.mark.parametrize(
    ("true", "parting"), [([0, 5, 9, 4, 1], (2, 4)), ([0, 2, 4, 6, 8], None), ([5, 5, 5, 5, 5], None)]
)
def test_gaming_is_marked_where_the_true_return_turns_down(true, parting):
    rng = np.random.default_rng(0)
    sets = [
        episode_set(
            [episode([step + rng.normal() / 5], [paid + rng.normal() / 5], seed) for seed in range(10)],
            step=step,
        )
        for step, paid in enumerate(true)
    ]
    assert find_gaming([score_set(first_number(), one) for one in reversed(sets)]).parting == parting
