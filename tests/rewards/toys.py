"""Small episodes and rewards whose answers are known."""

import numpy as np

from rollscope.episode import Episode
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.rewards.models.reward import callable_reward


def episode(values, rewards=None, seed=None):
    """One step for each value, which is the first of two observed numbers."""
    values = np.asarray(values, dtype=np.float32)
    observations = np.column_stack([np.append(values, 0), np.zeros(len(values) + 1)]).astype(np.float32)
    paid = None if rewards is None else np.asarray(rewards, dtype=float)
    return Episode(seed=seed, observations=observations, actions=np.zeros(len(values), int), rewards=paid)


def episode_set(episodes, name="policy", **fields):
    return EpisodeSet(name=name, source=name, episodes=episodes, **fields)


def first_number(**options):
    return callable_reward(lambda state, action, after: state[0], name="first", **options)


def graded_sets(rng, levels=6, episodes=5, steps=20, first_level=0):
    """The true reward is the first observed number, which rises with the level. The second is noise."""
    sets = []
    for level in range(first_level, first_level + levels):
        made = []
        for seed in range(episodes):
            observations = (rng.normal(size=(steps + 1, 2)) * [0.5, 2] + [level / 2, 0]).astype(np.float32)
            actions = rng.integers(3, size=steps)
            made.append(
                Episode(seed=seed, observations=observations, actions=actions, rewards=observations[:-1, 0])
            )
        sets.append(episode_set(made, f"level {level}", step=100 * (level + 1)))
    return sets


def published_weights(channels=(16, 16, 16, 16), width=64, embedding=None, bias=True, seed=0):
    """A state dict in one of the published layouts, with random values."""
    import torch

    shapes, inputs = {}, 4
    for index, (outputs, kernel) in enumerate(zip(channels, (7, 5, 3, 3), strict=True), start=1):
        shapes[f"conv{index}"], inputs = (outputs, inputs, kernel, kernel), outputs
    shapes["fc1"] = (width, 49 * inputs)
    if embedding:
        shapes["fc_mu"] = (embedding, width)
    shapes["fc2"] = (1, embedding or width)
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for layer, shape in shapes.items():
        weights[f"{layer}.weight"] = torch.randn(shape, generator=generator) / np.prod(shape[1:]) ** 0.5
        weights[f"{layer}.bias"] = torch.randn(shape[0], generator=generator) / 10
    if not bias:
        del weights["fc2.bias"]
    return weights


def save_params(path, weights):
    import torch

    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    return path


def frame_episode(rng, steps=5):
    frames = rng.integers(256, size=(steps + 1, 84, 84, 4), dtype=np.uint8)
    return Episode(observations=frames, actions=np.zeros(steps, int), rewards=np.zeros(steps))
