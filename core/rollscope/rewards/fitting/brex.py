"""Bayesian REX: self-supervised losses for its features, and a posterior over their unit-norm weights.

The published sampler steps on the sphere with one fixed, round proposal, which mixes slowly where
the ranking pins some directions far more tightly than others. Here each chain moves a free vector v
under a standard normal prior. Then w = v/|v| has the same flat prior and the same posterior, but any
symmetric proposal is valid, so burn-in can shape it like the posterior. It is frozen afterwards.

The prior is flat, but rules out a negative return for the worst demonstration, and every chain starts where
it allows. The self-supervised losses are reconstruction, elapsed time, and inverse and forward dynamics.
Unlike the paper, pre-training ranks on the embedding's mean and reconstructs 16 random frames of a batch.
On vectors it uses squared error and a hundredth of the KL term, and the features are rescaled before
sampling.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array
from rollscope.formats.reward_files.fitted import Weights
from rollscope.progress import Progress, no_progress
from rollscope.rewards.fitting.training_steps import PieceBatch, TrainingSteps
from rollscope.rewards.models.networks import RewardNet
from rollscope.rewards.options import FitOptions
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

    def pooled(self, most: int) -> Weights:
        """The tensors of a fitted reward's posterior."""
        stride = -(-self.log_likelihoods.size // most)
        samples = self.draws[:, ::stride].reshape(-1, self.draws.shape[2])
        likelihoods = self.log_likelihoods[:, ::stride].ravel()
        return {"samples": samples, "log_likelihoods": likelihoods, "best": self.best}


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


_MOST_SAMPLES = 2000
_MOST_PAIRS = 20_000
_CONSTANT_FEATURE = 0.1


def fit_posterior(
    weights: Weights,
    steps: TrainingSteps,
    pairs: Array,
    options: FitOptions,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Weights, Weights, dict[str, float]]:
    """The network that the posterior is over, the posterior's tensors, and its diagnostics."""
    features = _features(weights, steps, progress)
    wins, losses = (np.bincount(pairs[:, side], minlength=len(features)) for side in (1, 0))
    worst = int(np.argmax(losses - wins))
    if not steps.on_frames:
        weights = _rescaled(weights, features[worst].mean(axis=0), np.concatenate(features))
        features = _features(weights, steps, progress)
    counts = np.array([episode.sum(axis=0, dtype=np.float64) for episode in features])
    pairs = pairs[rng.permutation(len(pairs))[:_MOST_PAIRS]]
    sampled = sample_posterior(
        counts, pairs, worst, chains=options.chains, steps=options.chain_steps, rng=rng, progress=progress
    )
    return weights, sampled.pooled(_MOST_SAMPLES), sampled.diagnostics()


def _features(weights: Weights, steps: TrainingSteps, progress: Progress) -> list[Array]:
    net, features = RewardNet.from_weights(weights), []
    for done, (start, length) in enumerate(zip(steps.starts, steps.lengths, strict=True)):
        progress(done, len(steps.lengths))
        blocks = np.array_split(start + np.arange(length), length // 256 + 1)
        features.append(np.concatenate([net.numpy_features(steps.inputs[rows]) for rows in blocks]))
    return features


def _rescaled(weights: Weights, origin: Array, features: Array) -> Weights:
    """Features of unit total variance, zero on the worst demonstration, and with a constant one added.

    The forward-dynamics loss shrinks a vector net's features until weights of unit norm cannot express
    the ranking. And their offset is arbitrary, so the prior that the worst return is not negative
    would bend the reward. After this it bears only on the constant's weight.
    """
    scale = 1 / max(float(np.sqrt(features.var(axis=0).sum())), 1e-12)
    return {
        **weights,
        "fc_mu.weight": np.pad(weights["fc_mu.weight"] * scale, ((0, 1), (0, 0))),
        "fc_mu.bias": np.append((weights["fc_mu.bias"] - origin) * scale, _CONSTANT_FEATURE),
        "fc2.weight": np.pad(weights["fc2.weight"] / scale, ((0, 0), (0, 1))),
    }


_UNROLL = 5
# The decoder costs fifteen times the encoder, so a random few frames stand for the batch.
_FRAMES_RECONSTRUCTED = 16
_TIME_GAPS_PER_PIECE = 4


class SelfSupervision(nn.Module):
    """A variational decoder, and linear models of elapsed time, inverse and forward dynamics."""

    def __init__(self, net: RewardNet, steps: TrainingSteps) -> None:
        super().__init__()
        width, embedding = net.fc1.out_features, net.fc2.in_features
        self._on_frames = steps.on_frames
        columns = steps.actions.reshape(len(steps.actions), -1)
        self._discrete = columns.dtype.kind in "iu" and columns.shape[1] == 1
        if self._discrete:
            self._actions = functional.one_hot(torch.tensor(columns[:, 0] - columns.min()).long()).float()
        else:
            standardised = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-6)
            self._actions = torch.tensor(standardised).float()
        actions = self._actions.shape[1]
        self.fc_var = nn.Linear(width, embedding)
        ending = _frame_decoder(width) if steps.on_frames else nn.Linear(width, steps.inputs.shape[1])
        self.decoder = nn.Sequential(nn.Linear(embedding, width), nn.LeakyReLU(), ending)
        self.temporal_difference = nn.Linear(2 * embedding, 1, bias=False)
        self.inverse_dynamics = nn.Linear(2 * embedding, actions, bias=False)
        self.forward_dynamics = nn.Linear(embedding + actions, embedding, bias=False)

    def loss(self, scaled_inputs: Tensor, hidden: Tensor, features: Tensor, batch: PieceBatch) -> Tensor:
        """The published weighting, summed over the two snippets of a pair."""
        # A net on frames reads what follows an action, so the action that leaves a row is the next row's.
        leaving = np.minimum(batch.rows + self._on_frames, len(self._actions) - 1)
        actions = self._actions[torch.from_numpy(leaving)]
        return 2 * (
            10 * self._reconstruction(scaled_inputs, hidden, features)
            + 4 * self._time_gap(features, batch)
            + self._inverse(features, actions, batch) / 1.9
            + 100 * self._forward(features, actions, batch)
        )

    def _reconstruction(self, scaled_inputs: Tensor, hidden: Tensor, mean: Tensor) -> Tensor:
        rows = torch.randperm(len(mean))[: _FRAMES_RECONSTRUCTED if self._on_frames else None]
        target, mean, log_variance = scaled_inputs[rows], mean[rows], self.fc_var(hidden[rows])
        decoded = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        error = functional.binary_cross_entropy_with_logits if self._on_frames else functional.mse_loss
        divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum()
        # A vector has few numbers to share the divergence between, which would collapse the code.
        weight = 1.0 if self._on_frames else 0.01
        loss: Tensor = error(decoded, target) + weight * divergence / target.numel()
        return loss

    def _time_gap(self, features: Tensor, batch: PieceBatch) -> Tensor:
        lengths = torch.bincount(torch.from_numpy(batch.pieces)).repeat(_TIME_GAPS_PER_PIECE, 1)
        starts = lengths.cumsum(1) - lengths
        first, second = ((starts + (torch.rand(lengths.shape) * lengths).long()).ravel() for _ in range(2))
        times = torch.from_numpy(batch.rows)
        guess = self.temporal_difference(torch.cat([features[first], features[second]], dim=1))
        return functional.mse_loss(guess[:, 0], (times[second] - times[first]) / 100)

    def _inverse(self, features: Tensor, actions: Tensor, batch: PieceBatch) -> Tensor:
        if not len(rows := _followed_by(batch, 1)):
            return torch.zeros(())
        guess = self.inverse_dynamics(torch.cat([features[rows], features[rows + 1]], dim=1))
        return (functional.cross_entropy if self._discrete else functional.mse_loss)(guess, actions[rows])

    def _forward(self, features: Tensor, actions: Tensor, batch: PieceBatch) -> Tensor:
        if not len(rows := _followed_by(batch, _UNROLL)):
            return torch.zeros(())
        guess = features[rows]
        for ahead in range(_UNROLL):
            guess = self.forward_dynamics(torch.cat([guess, actions[rows + ahead]], dim=1))
        return functional.mse_loss(guess, features[rows + _UNROLL])


def _followed_by(batch: PieceBatch, steps: int) -> Tensor:
    """The rows that have the next `steps` steps of their episode right after them, in their piece."""
    same_piece = batch.pieces[steps:] == batch.pieces[:-steps]
    return torch.from_numpy(np.flatnonzero(same_piece & (batch.rows[steps:] - batch.rows[:-steps] == steps)))


def _frame_decoder(width: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Linear(width, 2 * 28 * 28), nn.Unflatten(1, (2, 28, 28))]
    for before, after, kernel, stride in ((2, 4, 3, 1), (4, 16, 6, 1), (16, 16, 7, 2), (16, 4, 10, 1)):
        layers += [nn.LeakyReLU(), nn.ConvTranspose2d(before, after, kernel, stride)]
    return nn.Sequential(*layers)
