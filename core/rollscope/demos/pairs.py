"""Draws T-REX's preference pairs: of whole episodes, and of snippets."""

from dataclasses import replace

import numpy as np

from rollscope.errors import UsageError
from rollscope.formats.demonstrations.recording import Demonstrations, Pair, Snippet

_SNIPPET_STEPS = (50, 100)
_SNIPPET_STRIDE, _WHOLE_STRIDES, _WHOLE_STARTS = 2, (3, 7), 6


def with_pairs(demos: Demonstrations, snippets: int, whole: int, rng: np.random.Generator) -> Demonstrations:
    """Each pair is of two episodes with different returns. The better snippet starts no earlier."""
    returns = np.array([episode.true_return for episode in demos.episodes], dtype=float)
    ranked = np.flatnonzero(np.isfinite(returns))
    if len(set(returns[ranked])) < 2:
        raise UsageError("Pairs need episodes with at least two different returns. Use a more varied set.")
    pairs = []
    for index in range(whole + snippets):
        first = int(rng.choice(ranked))
        second = int(rng.choice(ranked[returns[ranked] != returns[first]]))
        label = int(returns[second] > returns[first])
        lengths = [demos.episodes[episode].length for episode in (first, second)]
        steps = _whole(lengths, rng) if index < whole else _snippets(lengths, label, rng)
        pairs.append(Pair(Snippet(first, steps[0]), Snippet(second, steps[1]), label))
    return replace(demos, pairs=tuple(pairs))


def _whole(lengths: list[int], rng: np.random.Generator) -> list[slice]:
    stride = int(rng.integers(*_WHOLE_STRIDES))
    return [slice(int(rng.integers(min(_WHOLE_STARTS, length))), None, stride) for length in lengths]


def _snippets(lengths: list[int], better: int, rng: np.random.Generator) -> list[slice]:
    steps = min(int(rng.integers(*_SNIPPET_STEPS)), *lengths)
    starts = [int(rng.integers(min(lengths) - steps + 1))] * 2
    starts[better] = int(rng.integers(starts[better], lengths[better] - steps + 1))
    return [slice(start, start + steps, _SNIPPET_STRIDE) for start in starts]
