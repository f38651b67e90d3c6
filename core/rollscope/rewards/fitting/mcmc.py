"""The posterior of Bayesian REX over unit-norm reward weights, by many Metropolis chains at once.

The published sampler steps on the sphere with one fixed, round proposal, which mixes slowly where
the ranking pins some directions far more tightly than others. Here each chain moves a free vector v
under a standard normal prior. Then w = v/|v| has the same flat prior and the same posterior, but any
symmetric proposal is valid, so burn-in can shape it like the posterior. It is frozen afterwards.
"""

from dataclasses import dataclass

import numpy as np

from rollscope.episode import Array
from rollscope.formats.reward_files.chains import Chain
from rollscope.progress import Progress, no_progress
from rollscope.stats.convergence import effective_sample_size, r_hat

_BLOCK = 50
_TARGET_ACCEPTANCE = 0.25
_KEPT_PER_CHAIN = 250


@dataclass(frozen=True, kw_only=True, eq=False)
class Posterior:
    draws: Array
    """[chains, kept, E], after burn-in and thinning."""
    log_likelihoods: Array
    """[chains, kept]."""
    best: Array
    acceptance_rate: float

    def diagnostics(self) -> dict[str, float]:
        """The worst R-hat and the fewest effective samples over the weights."""
        weights = np.moveaxis(self.draws, 2, 0)
        return {
            "chains": len(self.draws),
            "acceptance_rate": self.acceptance_rate,
            "r_hat": min(max(map(r_hat, weights)), 99.0),
            "effective_samples": min(map(effective_sample_size, weights)),
        }

    def pooled(self, most: int) -> Chain:
        stride = -(-self.log_likelihoods.size // most)
        samples = self.draws[:, ::stride].reshape(-1, self.draws.shape[2])
        return Chain(
            samples=samples, log_likelihoods=self.log_likelihoods[:, ::stride].ravel(), best=self.best
        )


class RankingLikelihood:
    """log L(w) = -Σ softplus(w·Φ_worse - w·Φ_better), or -inf where the worst demonstration has w·Φ < 0."""

    def __init__(self, counts: Array, pairs: Array, worst: int) -> None:
        self._worst = counts[worst].astype(np.float32)
        self._deficits = np.ascontiguousarray((counts[pairs[:, 0]] - counts[pairs[:, 1]]).T, dtype=np.float32)

    def __call__(self, weights: Array) -> Array:
        deficits = weights @ self._deficits
        # Several times faster than logaddexp. The floor keeps slow subnormal numbers out.
        losses = np.log(1 + np.exp(-np.minimum(np.abs(deficits), 30))) + np.maximum(deficits, 0)
        return np.where(self.allows(weights), -losses.sum(axis=1), -np.inf)

    def allows(self, weights: Array) -> Array:
        return np.asarray(weights @ self._worst >= 0)


def sample_posterior(
    counts: Array,
    pairs: Array,
    worst: int,
    *,
    chains: int,
    steps: int,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Posterior:
    """`counts` [demonstrations, E] are feature sums, and `pairs` holds (worse, better) rows of them."""
    likelihood = RankingLikelihood(counts, pairs, worst)
    size, blocks = counts.shape[1], -(-steps // _BLOCK)
    burn_in = blocks // 2
    free = rng.standard_normal((chains, size), dtype=np.float32)
    # The prior rules out half of the sphere, so each point or its opposite is a feasible start.
    free[~likelihood.allows(free)] *= -1
    state = _evaluate(free, likelihood)
    best, best_likelihood = free[0].copy(), -np.inf
    shape, scale = np.eye(size, dtype=np.float32), 0.1
    thin = max(1, (blocks - burn_in) * _BLOCK // _KEPT_PER_CHAIN)
    visited, kept, kept_likelihoods, rates = [], [], [], []

    for block in range(blocks):
        # Uniform steps of unit variance are symmetric too, and far cheaper to draw than normal ones.
        moves = (rng.random((_BLOCK * chains, size), dtype=np.float32) - 0.5) @ (shape * (scale * 12**0.5))
        hurdles = -rng.standard_exponential((_BLOCK, chains))
        accepted = 0
        for step, (move, hurdle) in enumerate(zip(moves.reshape(_BLOCK, chains, size), hurdles, strict=True)):
            proposal = free + move
            proposed = _evaluate(proposal, likelihood)
            accept = proposed[1] - state[1] > hurdle
            np.copyto(free, proposal, where=accept[:, None])
            np.copyto(state, proposed, where=accept)
            accepted += int(np.count_nonzero(accept))
            if state[0, leader := state[0].argmax()] > best_likelihood:
                best, best_likelihood = free[leader].copy(), state[0, leader]
            if block >= burn_in and (block * _BLOCK + step) % thin == 0:
                kept.append(free.copy())
                kept_likelihoods.append(state[0].copy())
        rates.append(accepted / hurdles.size)
        if block < burn_in:
            visited.append(free.copy())
            scale *= float(np.exp(2 * (rates[-1] - _TARGET_ACCEPTANCE)))
            if block % 5 == 4 and block < 0.9 * burn_in:
                shape = _proposal_shape(np.concatenate(visited[len(visited) * 2 // 3 :]))
        progress(block + 1, blocks)

    draws = np.stack(kept, axis=1)
    return Posterior(
        draws=draws / np.linalg.norm(draws, axis=2, keepdims=True),
        log_likelihoods=np.stack(kept_likelihoods, axis=1),
        best=best / np.linalg.norm(best),
        acceptance_rate=float(np.mean(rates[burn_in:])),
    )


def _evaluate(free: Array, likelihood: RankingLikelihood) -> Array:
    """[2, chains]: the log-likelihood, and the log-density that the chain follows."""
    squares = np.einsum("ij,ij->i", free, free)
    values = likelihood(free / np.sqrt(squares)[:, None])
    return np.array([values, values - squares / 2])


def _proposal_shape(points: Array) -> Array:
    """A square root of the points' covariance, leaning on a round one while they are few."""
    count, size = points.shape
    covariance = np.atleast_2d(np.cov(points.T))
    covariance += np.eye(size) * (np.trace(covariance) / size) * (0.1 if count < 4 * size else 1e-8)
    return np.asarray(np.linalg.cholesky(covariance).T, dtype=np.float32)
