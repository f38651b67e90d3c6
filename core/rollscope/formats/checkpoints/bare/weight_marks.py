"""The marks that training leaves in a network's weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rollscope.episode import Array
from rollscope.policies.layers import Network

_FLIPS = 1000
_FINGERPRINT = 512
_WIDEST = 512
# Of 1,000 sign flips, none comes near the first. Networks trained under tanh stay below the second.
_SURELY_ONE_SIDED, _ONE_SIDED, _EVEN = 6.0, 4.5, 1.5
_STRUCTURED = 4.0
_FAIRLY_EVEN, _VERY_STRUCTURED = 2.0, 8.0


@dataclass(frozen=True, kw_only=True)
class WeightMarks:
    one_sidedness: float
    """In standard deviations. Under tanh, a unit with all its signs flipped does the same job, so training
    favours neither sign. Under ReLU it does, and the weights that leave a layer come to lean one way."""
    structure: float
    """The largest singular value over the median, among hidden layers: 1 to 2.5 as initialised. Without
    structure, a lack of one-sidedness says nothing."""
    untrained: bool
    """Every bias is exactly zero, as no gradient step would leave it."""
    has_dead_units: bool = False
    """Some never left their initial weights, while the rest moved far. Only ReLU stops all gradient."""
    fingerprint: tuple[float, ...]

    @property
    def activation(self) -> str | None:
        """`relu` stands for any rectifier."""
        if self.one_sidedness >= _ONE_SIDED:
            return "relu"
        even = _FAIRLY_EVEN if self.structure >= _VERY_STRUCTURED else _EVEN
        return "tanh" if self.one_sidedness < even and self.structure >= _STRUCTURED else None

    @property
    def is_surely_rectified(self) -> bool:
        return self.one_sidedness >= _SURELY_ONE_SIDED


def weight_marks(network: Network, weights: Mapping[str, Array]) -> WeightMarks:
    layers = network.to_actions
    matrices = [np.nan_to_num(weights[layer.weight].astype(float)) for layer in layers]
    biases = [weights[layer.bias] for layer in layers if layer.bias]
    # Normalising a layer's outputs ties their signs together under any activation.
    after_plain = [
        matrix[:_WIDEST]
        for (before, _), matrix in zip(pairwise(layers), matrices[1:], strict=True)
        if weights[before.weight].ndim == 2 and not before.norm
    ]
    first = matrices[0].ravel()
    return WeightMarks(
        one_sidedness=max(map(_one_sidedness, after_plain), default=0.0),
        structure=max((_structure(one) for one in after_plain if min(one.shape) >= 32), default=0.0),
        untrained=bool(biases) and not any(bias.any() for bias in biases),
        has_dead_units=any(_has_unmoved_rows(one) for one in after_plain if min(one.shape) >= 32),
        fingerprint=tuple(first[:: -(-len(first) // _FINGERPRINT)].round(4).tolist()),
    )


def are_related(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two fingerprints come from one training. Those of two trainings are uncorrelated."""
    if len(first) != len(second) or tuple(first) == tuple(second):
        return len(first) == len(second)
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(first, second)[0, 1] > min(0.9, max(0.3, 4 / np.sqrt(len(first)))))


def _one_sidedness(matrix: Array) -> float:
    """A randomisation test: the sums of its rows, against those with its columns' signs flipped at random."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS + 1, matrix.shape[1]))
    signs[0] = 1
    sums = signs @ matrix.T / (np.abs(matrix).max() or 1)
    squares = sums * sums
    scores = [
        abs(moments[0] - moments[1:].mean()) / (moments[1:].std() + 1e-4 * np.abs(moments).mean() + 1e-12)
        for moments in (squares.sum(axis=1), (squares * sums).sum(axis=1))
    ]
    return float(max(scores))


def _has_unmoved_rows(matrix: Array) -> bool:
    """Torch draws a layer's weights evenly from ±1/sqrt(inputs)."""
    rows = np.abs(matrix) * np.sqrt(matrix.shape[1])
    reach = rows.max(axis=1)
    is_as_drawn = (reach <= 1) & (np.abs(rows.mean(axis=1) - 0.5) < 0.1)
    return bool(is_as_drawn.any() and np.quantile(reach, 0.75) >= 3)


def _structure(matrix: Array) -> float:
    values = np.linalg.svd(matrix[:, :_WIDEST], compute_uv=False)
    return float(values[0] / (np.median(values) + 1e-12))
