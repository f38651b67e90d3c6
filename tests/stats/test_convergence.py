import numpy as np
import pytest

from rollscope.stats.convergence import effective_sample_size, r_hat


def autoregressive(memory, shift):
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    for step in range(1, 1000):
        draws[:, step] += memory * draws[:, step - 1]
    draws[0] += shift
    return draws


# The expected values are those of arviz-stats 0.8.0, `array_stats.rhat` and `array_stats.ess`.
@pytest.mark.parametrize(
    ("memory", "shift", "rhat", "ess"),
    [(0, 0, 1.00033784, 3926.117), (0.9, 0, 1.02625261, 185.227), (0.5, 1.5, 1.14931063, 18.952)],
)
def test_diagnostics_agree_with_arviz(memory, shift, rhat, ess):
    draws = autoregressive(memory, shift)
    assert r_hat(draws) == pytest.approx(rhat, abs=1e-7)
    assert effective_sample_size(draws) == pytest.approx(ess, rel=0.01)


def test_stuck_chains_never_look_mixed():
    assert r_hat(np.repeat([[1.0], [2.0]], 100, axis=1)) == np.inf
