import numpy as np
import pytest

import rollscope
from data.recipe import breakout


@pytest.mark.slow
def test_the_clone_scores_ten_times_a_random_policy():
    breakout.main()
    agent, chance = rollscope.roll_out(breakout.FOLDER / f"{breakout.ENV_ID}.zip", "random", episodes=10)
    assert np.mean(agent.returns) >= 10 * np.mean(chance.returns) > 0
