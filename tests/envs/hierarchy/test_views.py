import numpy as np
import pytest

from rollscope.envs.hierarchy.full_view import FullBatch
from rollscope.envs.hierarchy.low_view import LowBatch, LowSettings, low_observations
from rollscope.envs.hierarchy.partner_views import (
    DiscriminatorBatch,
    ExpertSettings,
    Handover,
    HighBatch,
    LowFinetuneBatch,
)
from rollscope.envs.hierarchy.protocol import NO_WALLS
from tests.hierarchy.rail import Finish, Slider

ON = np.ones(1, dtype=bool)


def started(batch):
    batch.reset(0, np.random.default_rng(0))
    return batch


def full():
    return FullBatch(1, Slider(1, NO_WALLS), Finish(1))


def follow(observations):
    return observations.clip(-1, 1)


def low(**settings):
    return LowBatch(1, Slider(1, NO_WALLS), LowSettings(**settings))


def test_low_reward_is_speed_towards_the_subgoal_less_effort():
    batch = started(low())
    batch.set_subgoal(0, np.array([3.0, 4.0]))
    # 0.6 of the unit step lies along (3, 4), in half a second; the effort is 0.5 * 1.
    assert batch.step(np.array([[1.0, 0.0]]), ON).rewards[0] == pytest.approx(0.6 / 0.5 - 0.5)
    assert batch.observe().tolist() == [[2, 4]]


def test_the_subgoal_is_seen_from_the_bodys_heading():
    facing_north = low_observations(np.zeros((1, 0)), np.zeros(1), np.ones(1), np.array([[1.0, 3.0]]))
    assert facing_north.tolist() == [[3, -1]]


@pytest.mark.parametrize("early", [False, True])
def test_reaching_the_subgoal_is_success_and_ends_the_episode_only_if_asked(early):
    batch = started(low(early_low_termination=early))
    batch.set_subgoal(0, np.array([1.2, 0.0]))
    outcome = batch.step(np.array([[1.0, 0.0]]), ON)
    assert (outcome.success[0], outcome.terminated[0]) == (True, early)


def test_the_body_is_reset_after_ten_goals_or_a_fall():
    batch, kept = started(low(reset_prob=0)), []
    for _ in range(10):
        batch.step(np.array([[1.0, 0.0]]), ON)
        batch.restart(0)
        kept.append(batch.body.positions[0, 0])
    assert kept == [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]
    for _ in range(6):
        outcome = batch.step(np.array([[0.0, 1.0]]), ON)
    batch.restart(0)
    assert outcome.terminated[0] and not batch.body.positions.any()


def test_a_high_step_stops_at_k_at_the_subgoal_or_at_the_end():
    batch = started(HighBatch(full(), follow, Handover(k=3), skill_penalty=0.25))
    steps = [(batch.step(np.array([[x, 0.0]]), ON), batch.observe()[0, 0]) for x in (9, 2, 4)]
    assert [position for _, position in steps] == [3, 5, 7]
    # The first subgoal is clipped to 4.
    assert [outcome.rewards[0] for outcome, _ in steps] == [-1 - 1, -1 - 0.5, 10 - 1]
    assert [outcome.terminated[0] for outcome, _ in steps] == [False, False, True]


def test_an_absolute_skill_names_the_place_itself():
    batch = started(HighBatch(full(), follow, Handover(k=9, absolute_skill=True), skill_penalty=0))
    for _ in range(2):
        batch.step(np.array([[2.0, 0.0]]), ON)
    assert batch.observe()[0, 0] == 2


def test_fine_tuning_takes_subgoals_from_the_high_level_up_to_its_limit():
    def half_way(observations):
        return (observations[:, 2:] - observations[:, :2]) / 2

    batch, offsets = started(LowFinetuneBatch(full(), half_way, Handover(k=3), LowSettings(), 2)), []
    for _ in range(3):
        offsets.append(batch.observe()[0, 0])
        batch.step(np.array([[1.0, 0.0]]), ON)
        batch.restart(0)
    assert offsets == [3.5, 3, 3.5]


def expert_motions(steps, **options):
    settings = LowSettings(reset_prob=0)
    batch = DiscriminatorBatch(Slider(1, NO_WALLS), settings, low(), follow, ExpertSettings(**options))
    started(batch)
    motions = []
    for _ in range(steps):
        batch.step(np.zeros((1, 2)), ON)
        motions.append(batch.expert_motions[0].reshape(3, 2))
    return batch, np.array(motions)


def test_an_online_expert_gets_the_learners_subgoal_afresh_at_its_own_time_limit():
    batch, motions = expert_motions(3, discrim_time_limit=2)
    delta = batch.deltas[0]
    assert batch.learner_motions[0] == pytest.approx(np.tile(delta, 3))
    assert motions[0] == pytest.approx(np.array([delta, delta - delta.clip(-1, 1), delta]))
    assert motions[1, 0] == pytest.approx(motions[0, 1])
    # The offset before the step is the new episode's, not one left over from the last.
    assert motions[2] == pytest.approx(motions[0])


def test_an_offline_experts_motion_comes_with_its_own_subgoal():
    batch, motions = expert_motions(1, discrim_online=False)
    assert motions[0, 2] == pytest.approx(motions[0, 0])
    assert not np.allclose(motions[0, 2], batch.deltas[0])


@pytest.mark.parametrize("stops", [False, True])
def test_the_expert_idles_at_its_subgoal_unless_it_stops_there(stops):
    _, motions = expert_motions(12, discrim_early_low_term=stops)
    idle = np.abs(motions[:, 0] - motions[:, 1]).max(axis=1) < 1e-6
    assert idle.any() != stops
