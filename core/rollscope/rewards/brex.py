"""Bayesian REX after pre-training: freeze the features, count them, and sample the reward weights."""

import numpy as np

from rollscope.episode import Array
from rollscope.formats.reward_files.fitted import Weights
from rollscope.progress import Progress
from rollscope.rewards.mcmc import sample_posterior
from rollscope.rewards.networks import RewardNet
from rollscope.rewards.options import FitOptions
from rollscope.rewards.training_steps import TrainingSteps

_MOST_SAMPLES = 2000
_MOST_PAIRS = 20_000
_R_HAT_LIMIT = 1.05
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


def mixing_notes(diagnostics: dict[str, float]) -> list[str]:
    if diagnostics.get("r_hat", 1) <= _R_HAT_LIMIT:
        return []
    return [
        f"The chains have not mixed (R-hat {diagnostics['r_hat']:.2f}, above {_R_HAT_LIMIT}), so this "
        "posterior's spread is not to be trusted. Fit it again with more chain steps."
    ]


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
