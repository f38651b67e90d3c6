"""Physics and rewards against steps worked out by hand. A point is x + yj."""

import math

import numpy as np
import pytest
from pytest import approx

from rollscope.envs.teams.catalog import make_team_batch, team_env

ONE = np.ones(1, dtype=bool)


def world(task, positions=None, landmarks=None, velocities=None, marks=None, seed=0, **options):
    made = make_team_batch(team_env(task, options), 1)
    made.reset(0, np.random.default_rng(seed))
    given = {"positions": positions, "landmarks": landmarks, "velocities": velocities, "marks": marks}
    for name, values in given.items():
        if values is not None:
            getattr(made, name)[0] = values
    return made


def step(made, *pushes, times=1):
    """Agents without a push stay still."""
    pushes = [*pushes, *[0] * (made.size - len(pushes))]
    for _ in range(times):
        result = made.step([np.array([[complex(push).real, complex(push).imag]]) for push in pushes], ONE)
    return result


def seen(made, agent):
    return made.observe()[agent][0].tolist()


def test_a_push_accelerates_against_damping():
    made = world("spread", [0], n_agents=1)
    step(made, 1 - 0.5j)
    assert (made.velocities[0, 0], made.positions[0, 0]) == approx((0.1 - 0.05j, 0.01 - 0.005j))
    step(made, 1 - 0.5j)
    assert (made.velocities[0, 0], made.positions[0, 0]) == approx((0.19 - 0.095j, 0.029 - 0.0145j))


def test_actions_speed_and_position_are_all_limited():
    made = world("spread", [0, 0.5, -0.99], velocities=[0, 0.72 + 0.96j, -1])
    step(made, 7 - 3j)
    assert made.velocities[0] == approx([0.1 - 0.1j, 0.6 + 0.8j, -0.9])
    assert made.positions[0] == approx([0.01 - 0.01j, 0.56 + 0.08j, -1])


@pytest.mark.parametrize(
    ("gap", "small", "force"),
    [(0.08, False, 2), (0.1, False, 0.1 * math.log(2)), (0.08, True, 0), (0.04, True, 1)],
)
def test_contact_pushes_both_agents_apart(gap, small, force):
    made = world("spread", [0, gap * 1j], n_agents=2, small_agents=small)
    step(made)
    assert made.velocities[0] == approx([-0.1j * force, 0.1j * force], abs=1e-5)


@pytest.mark.parametrize(("full", "moves"), [(False, [0, 1, -1, 1j, -1j]), (True, [1, -1, 1j, -1j])])
def test_discrete_actions(full, moves):
    count = len(moves)
    made = world("spread", np.arange(count) / 5, n_agents=count, use_discrete_action=True, use_max_speed=full)
    made.step([np.array([action]) for action in range(count)], ONE)
    assert made.action_spaces[0].n == count
    assert made.velocities[0] == approx(0.1 * np.array(moves))


def test_max_speed_normalises_a_continuous_action():
    made = world("spread", [0, 0.5], n_agents=2, use_max_speed=True)
    step(made, 0.03 + 0.04j, 0)
    assert made.velocities[0] == approx([0.06 + 0.08j, 0])


@pytest.mark.parametrize(("dense", "reward"), [(False, 2), (True, 2 - 0.1 * (0.05 + 0.09 + 0.5))])
def test_spread_pays_everyone_for_each_covered_landmark(dense, reward):
    made = world("spread", [0, 0.5, -0.5], [0.05j, 0.59, -0.8 + 0.4j], use_dense_rewards=dense)
    result = step(made)
    assert result.rewards[0] == approx([reward] * 3)
    assert not result.success[0]
    assert seen(made, 1) == approx([0, 0, 0.5, 0, -0.5, 0.05, 0.09, 0, -1.3, 0.4, -0.5, 0, -1, 0])


def test_spread_counts_a_shared_landmark_and_a_colliding_pair_once():
    made = world("spread", [-0.1, 0.1, 0.9], [0, 0.9, -0.9], velocities=[0.55 / 0.9, -0.55 / 0.9, 0])
    assert step(made).rewards[0] == approx([2 - 1] * 3)
    assert step(world("spread", [0, 0.5], [0.5, 0], n_agents=2)).success[0]


def test_shuffled_landmarks_are_in_an_order_of_each_agents_own():
    made = world("spread", [0] * 5, np.arange(5) / 10, n_agents=5, shuffle_landmarks=True)
    orders = [seen(made, agent)[4:14:2] for agent in range(5)]
    assert all(sorted(order) == approx(np.arange(5) / 10) for order in orders)
    assert len(set(map(tuple, orders))) > 1


@pytest.mark.parametrize(("dense", "reward"), [(False, 2), (True, 2 - 0.1 * (0.1 + 0.14 + 0.5))])
def test_gather_pays_for_each_agent_inside(dense, reward):
    made = world("gather", [0.1, -0.14, 0.3 + 0.4j], [0], use_dense_rewards=dense)
    result = step(made)
    assert result.rewards[0] == approx([reward] * 3)
    assert not result.success[0]
    assert seen(made, 0) == approx([0, 0, 0.1, 0, -0.1, 0, -0.24, 0, 0.2, 0.4])


def test_gather_charges_for_a_collision():
    result = step(world("gather", [-0.1, 0.1], [0], velocities=[0.55 / 0.9, -0.55 / 0.9], n_agents=2))
    assert result.rewards[0] == approx([2 - 1] * 2)
    assert result.success[0]


@pytest.mark.parametrize(
    ("task", "options", "gap", "pull"),
    [
        ("compromise", {}, 0.29, 0),
        ("compromise", {}, 0.4, 4),
        ("compromise", {"line_length": 0.5}, 0.4, 0),
        ("bounce", {}, 0.49, 0),
        ("bounce", {}, 0.6, 1.2),
    ],
)
def test_a_taut_spring_pulls_by_the_whole_separation(task, options, gap, pull):
    made = world(task, [0, gap], **options)
    step(made)
    assert made.velocities[0] == approx([0.1 * pull, -0.1 * pull])


@pytest.mark.parametrize(("dense", "rewards"), [(False, [10, 0]), (True, [10 - 0.009, -0.05])])
def test_compromise_pays_one_agent_and_moves_its_landmark(dense, rewards):
    made = world("compromise", [0, 0.2], [0.09j, 0.5 + 0.4j], use_dense_rewards=dense)
    assert seen(made, 1) == approx([0, 0, 0.2, 0, 0.3, 0.4, -0.2, 0.09, -0.2, 0])
    result = step(made)
    assert result.rewards[0] == approx(rewards)
    assert made.landmarks[0, 0] != 0.09j and made.landmarks[0, 1] == 0.5 + 0.4j
    assert not result.success[0]
    made.landmarks[0] = [0.9, 0.2]
    assert step(made).success[0]


def test_compromise_can_hide_the_other_landmark():
    made = world("compromise", [0, 0.2], [0.09j, 0.5 + 0.4j], show_all_landmarks=False)
    assert seen(made, 1) == approx([0, 0, 0.2, 0, 0.3, 0.4, -0.2, 0])


def test_the_ball_waits_until_half_time_and_agents_stay_below_it():
    made = world("bounce", [0.5 + 0.5j, 0.8 + 0.5j], [0.85j, -0.5 + 0.85j], episode_length=10)
    step(made, 1j, times=5)
    assert made.landmarks[0, 0] == 0.85j and made.positions[0, 0] == 0.5 + 0.5j
    result = step(made, times=2)
    assert seen(made, 1) == approx([0, 0, 0.8, 0.5, -0.8, 0.25, -1.3, 0.35, -0.3, 0, 0.7])
    assert not result.rewards.any()
    result = step(made, times=3)
    assert result.truncated[0] and not result.terminated[0] and not result.success[0]


@pytest.mark.parametrize(
    ("degrees", "target", "reward"),
    [
        (0, 0.19, 0.1 + 0.2 + 10),
        (0, 0.21, 0.1 + 0.2),
        (-20, 0.71, 0.1 + 0.2 + 10),  # A tilt turns the ball by twice its angle.
        (20, 0.71, 0.1 + 0.2),
        (45, -0.9, 0.1 + 0.1),
        (80, 0.0, 0.1),  # It glances on downwards, away from a target that is right above it.
    ],
)
def test_the_ball_reflects_off_the_line(degrees, target, reward):
    half = 0.2 * np.exp(1j * math.radians(degrees))
    made = world("bounce", [-half, half], [0.85j, target + 0.85j])
    made.elapsed[0] = 50
    result = next(result for _ in range(50) if (result := step(made)).terminated[0])
    assert result.rewards[0] == approx([reward] * 2)
    assert result.success[0] == (reward > 10) and not result.truncated[0] and not result.playing.any()


def test_a_rising_line_cannot_pass_through_the_ball():
    # They close by 0.14, from 0.07 on one side to 0.07 on the other.
    made = world("bounce", [-0.2, 0.2], [0.07j, 0.85j], velocities=[1j, 1j])
    made.elapsed[0] = 60
    assert step(made).terminated[0]


def test_the_prey_flees_predators_and_walls():
    # From the predators 1/0.8² = 1.5625 and -1/1.25² = -0.64; the walls cancel at the centre.
    made = world("chase", [-0.8, 1.25, 0])
    step(made)
    assert made.velocities[0, 2] == approx(1.5 * 0.9225 * 0.1)
    # The near wall's 1/0.5² outweighs the rest, and the push is capped at 1.
    made = world("chase", [-1, 0.5], n_preds=1)
    step(made)
    assert made.velocities[0, 1] == approx(-0.15)
    assert seen(made, 0) == approx([0, 0, -1, 0, 1.485, 0, -0.15, 0])


def test_the_prey_is_quicker_than_the_predators():
    made = world("chase", [-0.9, -0.5], velocities=[2, 2], n_preds=1)
    step(made)
    assert made.velocities[0] == approx([1, 1.5])


@pytest.mark.parametrize(
    ("options", "rewards"),
    [
        ({}, [10, 10]),
        ({"individual_reward": True}, [10, 0]),
        ({"use_dense_rewards": True}, [10 - 0.1 * (0.065 + 0.985)] * 2),
    ],
)
def test_chase_pays_for_a_touch(options, rewards):
    # The wall throws the prey back to 0.985, as the first predator glides from 0.83 to 0.92.
    result = step(world("chase", [0.83, 0, 1], velocities=[1, 0, 0], **options))
    assert result.rewards[0] == approx(rewards)
    assert result.success[0]


def test_prey_variance_is_that_of_the_push():
    made = make_team_batch(team_env("chase", {"prey_variance": 0.25}), 2000)
    for row in range(made.count):
        made.reset(row, np.random.default_rng(row))
    made.positions[:] = [-0.8, 0.8, 0]
    made.step([np.zeros((made.count, 2))] * 2, np.ones(made.count, dtype=bool))
    assert (made.velocities[:, 2:].copy().view(float) / 0.15).std(axis=0) == approx([0.5, 0.5], rel=0.06)


def test_intersection_pays_minus_the_distance_to_each_exit():
    made = world("intersection", [0.3j, 0.5, -0.5, -0.6j], marks=[0, 1, 2, 3], n_agents=4)
    result = step(made, 1j)
    assert made.velocities[0, 0] == approx(0.225j)  # Force is accel² = 2.25.
    assert result.rewards[0] == approx([-(0.7 - 0.0225), -1, -0.5, -1])
    assert seen(made, 2)[-4:] == [0, 0, 1, 0] and not result.success[0]


def test_intersection_charges_only_those_who_collide_and_the_bystander_has_no_exit():
    speeds = [0.55 / 0.9, -0.55 / 0.9, 0]
    made = world("intersection", [-0.1, 0.1, 0.9j], velocities=speeds, by_stander=True)
    made.marks[0, 1:] = [3, 0]
    assert step(made).rewards[0] == approx([-10, -0.955 - 10, -0.1])
    assert [space.shape for space in made.observation_spaces] == [(8,), (12,), (12,)]
    made.positions[0], made.velocities[0] = [0, 0.8, 0.9j], 0
    assert step(made).success[0]


def test_an_agent_slides_along_the_side_of_its_road():
    made = world("intersection", [0.5, -0.5j], velocities=[1 + 1j, -1 + 1j], n_agents=2)
    step(made)
    assert made.positions[0] == approx([0.59 + 0.05j, -0.05 - 0.41j])


def test_only_the_demonstrator_sees_the_active_side():
    left, right = (world("imitation", marks=[side, 0]) for side in (0, 1))
    assert seen(left, 0) == seen(right, 0) == approx([0, 0, 0, 0.75, -0.725, 0, 0.725, 0, 0, -0.25])
    assert seen(right, 1) == approx([0, 0, 0, -0.25, -0.725, 0, 0.725, 0, 0, 1])


@pytest.mark.parametrize(("dense", "rewards"), [(False, [0.1, 0]), (True, [0.1 - 0.0125, -0.1425])])
def test_imitation_pays_each_agent_for_its_own_active_landmark(dense, rewards):
    made = world("imitation", [-0.6 + 0.75j, 0.7 - 0.25j], marks=[0, 0], use_dense_rewards=dense)
    result = step(made)
    assert result.rewards[0] == approx(rewards) and not result.success[0]
    made.positions[0, 1] = -0.7 - 0.25j
    assert step(made).success[0]


@pytest.mark.parametrize(("trap", "end"), [(True, 0.15), (False, -1)])
def test_the_trap_closes_behind_the_imitator(trap, end):
    made = world("imitation", set_trap=trap)
    step(made, 1 + 1j, 1, times=8)
    assert made.positions[0, 0].real > 0.15 and made.positions[0, 1] == -0.25j  # Between the blocks.
    step(made, -1, times=40)
    assert made.positions[0, 0] == approx(end + 0.75j)


@pytest.mark.parametrize(
    ("staged", "side", "push", "end"),
    [
        (False, 0, -1j, -1j),
        (False, 1, 1j, 0.45j),
        (True, 0, -1j, -0.25j),
        (True, 0, 1j, 0.45j),
        (True, 1, 1j, -0.25j),
    ],
)
def test_staging_closes_one_end_of_the_channel(staged, side, push, end):
    made = world("imitation", marks=[side, 0], staged=staged)
    step(made, 0, push, times=30)
    assert made.positions[0, 1] == approx(end)
