"""From a network's outputs to actions, drawing only on each episode's own random stream."""

import numpy as np
from gymnasium import spaces

from rollscope.episode import Array
from rollscope.policies.protocol import PolicyInput

Choice = tuple[Array, dict[str, Array]]
"""Actions [B, ...], and the signals that the distribution has."""

_ILLEGAL = -1e8
_GAUSSIAN_ENTROPY = 0.5 * float(np.log(2 * np.pi * np.e))


def categorical(logits: Array, step: PolicyInput, legal: Array | None = None) -> Choice:
    """Indices [B] from logits [B, n]. Entropy is in nats."""
    if legal is not None:
        logits = np.where(legal, logits, np.float32(_ILLEGAL))
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    probabilities = np.exp(log_probabilities)
    signals = {"probabilities": probabilities, "entropy": -(probabilities * log_probabilities).sum(axis=1)}
    if step.greedy:
        return best_index(logits), signals
    cumulative = probabilities.cumsum(axis=1, dtype=np.float64)
    indices = (cumulative <= step.uniform(1) * cumulative[:, -1:]).sum(axis=1)
    return _unless_broken(indices, logits), signals


def epsilon_greedy(values: Array, rate: float | Array, step: PolicyInput) -> Choice:
    """For action values [B, n]. Sampling takes a uniform random action with probability `rate`."""
    indices = best_index(values)
    if not step.greedy:
        explore, pick = step.uniform(2).T
        indices = np.where(explore < rate, (pick * values.shape[1]).astype(np.int64), indices)
    return indices, {"value": values.max(axis=1)}


def best_index(scores: Array) -> Array:
    return _unless_broken(scores.argmax(axis=1), scores)


def _unless_broken(indices: Array, scores: Array) -> Array:
    """A diverged network would otherwise pass for one that always picks action 0."""
    broken = np.isnan(scores).any(axis=1)
    return np.where(broken, np.nan, indices) if broken.any() else indices


def multi_categorical(logits: Array, sizes: Array, step: PolicyInput, legal: Array | None = None) -> Choice:
    """Indices [B, len(sizes)] of independent choices, whose logits lie end to end."""
    ends = np.cumsum(sizes)
    parts = [
        categorical(logits[:, start:end], step, None if legal is None else legal[:, start:end])
        for start, end in zip(ends - sizes, ends, strict=True)
    ]
    entropy = np.sum([signals["entropy"] for _, signals in parts], axis=0)
    return np.stack([indices for indices, _ in parts], axis=1), {"entropy": entropy}


def bernoulli(logits: Array, step: PolicyInput) -> Choice:
    pairs = np.stack([np.zeros_like(logits), logits], axis=2).reshape(len(logits), -1)
    return multi_categorical(pairs, np.full(logits.shape[1], 2), step)


def gaussian(mean: Array, deviation: Array, step: PolicyInput, *, squash: bool = False) -> Choice:
    """`squash` applies tanh. The entropy is always that of the Gaussian before it."""
    entropy = (np.log(deviation) + _GAUSSIAN_ENTROPY).sum(axis=-1) + np.zeros(len(mean), np.float32)
    actions = mean if step.greedy else (mean + deviation * step.normal(mean.shape[1])).astype(np.float32)
    return np.tanh(actions) if squash else actions, {"entropy": entropy}


def from_unit_box(actions: Array, box: spaces.Box) -> Array:
    """From [-1, 1] to the box, with Stable-Baselines3's order of operations and so its rounding."""
    scaled: Array = box.low + (0.5 * (actions.reshape(-1, *box.shape) + 1.0) * (box.high - box.low))
    return scaled


def inside(actions: Array, space: spaces.Space[object]) -> Array:
    """Clips continuous actions, and turns indices into the space's own numbers."""
    actions = actions.reshape(-1, *(space.shape or ()))
    if isinstance(space, spaces.Box):
        return actions.clip(space.low, space.high)
    shifted: Array = actions + getattr(space, "start", 0)
    return shifted
