"""Bayesian REX: the self-supervised losses that enrich its features, and the posterior over their weights."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array
from rollscope.formats.reward_files.fitted import Weights
from rollscope.progress import Progress
from rollscope.rewards.fitting.mcmc import sample_posterior
from rollscope.rewards.fitting.training_steps import PieceBatch, TrainingSteps
from rollscope.rewards.models.networks import RewardNet
from rollscope.rewards.options import FitOptions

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
    chain = sampled.pooled(_MOST_SAMPLES)
    tensors = {"samples": chain.samples, "log_likelihoods": chain.log_likelihoods, "best": chain.best}
    return weights, tensors, sampled.diagnostics()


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
            self._actions = torch.tensor(
                (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-6)
            ).float()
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
