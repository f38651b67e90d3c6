import numpy as np
import pytest
from gymnasium import spaces

from rollscope.policies.baselines import noop_action, random_action

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 5]),
    spaces.MultiBinary(3),
    spaces.Box(1, 2, (2,)),
    spaces.Box(-np.inf, 0, (2,)),
    spaces.Box(0, 3, (2,), np.int64),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_baseline_actions_lie_in_the_space_and_random_ones_vary(space):
    rng = np.random.default_rng(0)
    actions = [random_action(space, rng) for _ in range(30)]
    assert all(space.contains(action) for action in [noop_action(space), *actions])
    assert len({action.tobytes() for action in actions}) >= 3


def test_random_actions_obey_a_mask():
    rng, legal = np.random.default_rng(0), np.array([False, True, True, False, True])
    drawn = {tuple(random_action(spaces.MultiDiscrete([2, 3]), rng, legal)) for _ in range(40)}
    assert drawn == {(1, 0), (1, 2)}
