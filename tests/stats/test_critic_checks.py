import numpy as np
import pytest

from rollscope.episode import Episode
from rollscope.stats.calibration import Critic, discounted_returns, observed_steps


def episode(rewards, **ending):
    return Episode(actions=np.zeros(len(rewards)), rewards=np.array(rewards, float), **ending)


@pytest.mark.parametrize(
    ("ending", "critic", "expected"),
    [
        ({"terminated": True}, {}, [2, 2, 8]),
        ({"truncated": True, "final_value": 16.0}, {}, [4, 6, 16]),
        ({"terminated": True}, {"reward_scale": 0.5, "reward_clip": 2}, [0.5, 0, 2]),
        ({"terminated": True}, {"reward_clip": "sign"}, [0.75, -0.5, 1]),
    ],
)
def test_discounted_returns_by_hand(ending, critic, expected):
    assert discounted_returns(episode([1, -2, 8], **ending), Critic(gamma=0.5, **critic)).tolist() == expected


def test_only_a_time_limit_hides_the_last_steps():
    # 0.5 ** 5 is the first weight below 5%.
    assert observed_steps(episode([0] * 6, truncated=True), 0.5).tolist() == [True] * 2 + [False] * 4
    assert observed_steps(episode([0] * 6, terminated=True), 0.5).all()
