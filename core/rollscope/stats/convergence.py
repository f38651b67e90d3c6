"""Whether Markov chains have mixed: rank-normalised split R-hat and bulk effective sample size.

Both follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as ArviZ does.
"""

import numpy as np

from rollscope.episode import Array
from rollscope.stats.correlation import ranks


def r_hat(draws: Array) -> float:
    """`draws` is [chains, steps] of one quantity. Near 1 where the chains agree; inf where they are stuck."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves))
    return max(_variance_ratio(_normal_scores(halves)), _variance_ratio(_normal_scores(folded)))


def effective_sample_size(draws: Array) -> float:
    """How many independent draws `draws` [chains, steps] is worth."""
    scores = _normal_scores(_split(draws))
    steps = scores.shape[1]
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * steps)
    autocovariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :steps].mean(axis=0) / steps
    pooled = autocovariance[0] + scores.mean(axis=1).var(ddof=1)
    if pooled == 0:
        return 1.0
    correlation = 1 - (autocovariance[0] * steps / (steps - 1) - autocovariance) / pooled
    correlation[0] = 1
    # Geyer: sums of neighbouring lags are positive and fall, so the first that is not is noise.
    sums = correlation[: steps - steps % 2].reshape(-1, 2).sum(axis=1)
    sums = np.minimum.accumulate(sums[np.logical_and.accumulate(sums > 0)])
    return float(scores.size / max(2 * sums.sum() - 1, 1 / np.log10(scores.size)))


def _split(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    from scipy.special import ndtri

    return np.asarray(ndtri((ranks(draws.ravel()) - 3 / 8) / (draws.size + 1 / 4))).reshape(draws.shape)


def _variance_ratio(draws: Array) -> float:
    steps = draws.shape[1]
    within, between = draws.var(axis=1, ddof=1).mean(), draws.mean(axis=1).var(ddof=1)
    return float(np.sqrt((steps - 1) / steps + between / within)) if within > 1e-20 else float("inf")
