import numpy as np
import pytest

from rollscope.robustness.breaking import breaking_line, breaking_points, judge
from rollscope.robustness.request import Axis


def by_seed(scores):
    return dict(enumerate(map(float, scores)))


@pytest.mark.parametrize("shift", [0, -2000])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_line_lies_between_the_plain_score_and_random_actions_whatever_their_sign(shift, sign):
    def scores(*values):
        return by_seed(sign * (np.array(values) + shift))

    line = breaking_line(scores(500, 500, 480, 500, 490), scores(20, 40, 20, 0, 10), 0.5, sign)
    assert line == scores(260, 270, 250, 250, 250)
    assert judge(scores(100, 90, 110, 95, 105), line, sign) == "broken"
    assert judge(scores(400, 390, 410, 395, 405), line, sign) == "holds"
    assert judge(scores(500, 10, 10, 10, 10), line, sign) == "unclear"


def test_few_episodes_and_a_policy_with_no_lead_get_no_verdict():
    assert judge(by_seed([0] * 4), by_seed([100] * 4)) == "unclear"
    assert breaking_line(by_seed([5, 1, 9, 2, 7]), by_seed([4, 6, 3, 8, 2]), 0.5) is None


@pytest.mark.parametrize("kind", ["normal", "all or nothing", "rare jackpot"])
def test_a_policy_right_on_the_line_is_seldom_called_broken(kind):
    rng = np.random.default_rng(0)
    draw = {
        "normal": lambda: rng.normal(0, 1, 20),
        "all or nothing": lambda: rng.choice([-1, 1], 20),
        "rare jackpot": lambda: rng.choice([-1, 3], 20, p=[0.75, 0.25]),
    }[kind]
    line = by_seed(np.zeros(20))
    curves = [[judge(by_seed(draw()), line, comparisons=5) for _ in range(5)] for _ in range(300)]
    assert np.mean(["broken" in curve for curve in curves]) <= 0.05


def test_each_side_has_its_nearest_break_and_holds_only_up_to_the_first_doubt():
    verdicts = {0.1: "broken", 0.2: "broken", 0.3: "holds", 1: "holds", 2: "unclear", 3: "holds", 4: "broken"}
    axis = Axis(name="length", values=tuple(verdicts), nominal=0.5, meaning="")
    found = [(point.side, point.holds_to, point.breaks_at) for point in breaking_points(axis, verdicts)]
    assert found == [("below", 0.3, 0.2), ("above", 1, 4)]


def test_sensors_have_no_order():
    axis = Axis(name="dropped_sensor", values=(0, 1, 2), nominal=None, meaning="")
    (point,) = breaking_points(axis, {0: "broken", 1: "holds", 2: "broken"})
    assert (point.side, point.holds_to, point.broken) == (None, None, [0, 2])
