import numpy as np
import pytest

from rollscope.rewards.fitting.brex import RankingLikelihood, sample_posterior

COUNTS = np.array([[1.0, 0.5], [2, -1], [4, 0]])
PAIRS = np.array([[0, 1], [0, 2], [1, 2]])


def log_likelihood(weights):
    returns = weights @ COUNTS.T
    total = sum(returns[:, b] - np.logaddexp(returns[:, a], returns[:, b]) for a, b in PAIRS)
    return np.where(returns[:, 0] < 0, -np.inf, total)


def test_the_likelihood_is_bradley_terry_with_a_non_negative_worst_return():
    weights = np.array([[1.0, 0], [0, 1], [-1, 0]])
    assert RankingLikelihood(COUNTS, PAIRS, 0)(weights) == pytest.approx(log_likelihood(weights), abs=1e-6)


def test_samples_follow_the_exact_posterior_on_the_circle():
    angles = np.linspace(-np.pi, np.pi, 4000)
    density = np.exp(log_likelihood(np.column_stack([np.cos(angles), np.sin(angles)])))
    found = sample_posterior(COUNTS, PAIRS, 0, chains=32, steps=3000, rng=np.random.default_rng(0))
    drawn = np.sort(np.arctan2(found.draws[..., 1], found.draws[..., 0]).ravel())
    assert np.abs(np.searchsorted(drawn, angles) / len(drawn) - density.cumsum() / density.sum()).max() < 0.03
    assert np.isfinite(found.log_likelihoods).all()
    assert np.arctan2(found.best[1], found.best[0]) == pytest.approx(angles[density.argmax()], abs=0.02)
    diagnostics = found.diagnostics()
    assert diagnostics["r_hat"] < 1.05
    assert 0.15 < diagnostics["acceptance_rate"] < 0.4


def test_chains_that_are_too_short_show_it_in_r_hat():
    rng = np.random.default_rng(0)
    pairs = np.column_stack(np.triu_indices(12, 1))
    found = sample_posterior(100 * rng.normal(size=(12, 32)), pairs, 0, chains=4, steps=100, rng=rng)
    assert found.diagnostics()["r_hat"] > 1.5
