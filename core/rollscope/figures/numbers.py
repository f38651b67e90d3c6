"""Numbers as they are written in sentences, tables and labels."""

import math

from rollscope.stats.comparison.wording import counted as counted
from rollscope.stats.intervals import Estimate


def number_text(value: float | None) -> str:
    """Three significant digits, or the whole number where that has more.

    >>> [number_text(value) for value in (9535.45, -156.99, 12.345, 0.01234, 0.0, None)]
    ['9,535', '-157', '12.3', '0.0123', '0', 'undefined']
    """
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value + 0.0:.3g}"


def interval_text(estimate: Estimate, unit: str) -> str:
    """
    >>> interval_text(Estimate(5, 4, 6, 20), "episode"), interval_text(Estimate(5, None, None, 1), "seed")
    ('(95% interval 4 to 6, 20 episodes)', '(1 seed)')
    """
    sample = counted(estimate.n, unit)
    if estimate.low is None:
        return f"({sample})" if estimate.n == 1 or not math.isfinite(estimate.value) else f"(in all {sample})"
    if estimate.low == estimate.high:
        return f"(in all {sample})"
    return f"(95% interval {number_text(estimate.low)} to {number_text(estimate.high)}, {sample})"


def difference_text(difference: Estimate, sample: str, confidence: float = 0.95) -> str:
    """
    >>> difference_text(Estimate(5, 4, 6, 20), "20 episodes")
    '5 (95% interval 4 to 6, 20 episodes)'
    """
    value, low, high = map(number_text, (difference.value, difference.low, difference.high))
    if difference.low is None:
        return f"{value} ({sample})"
    if difference.low == difference.high:
        return f"{value} (in all {sample})"
    return f"{value} ({100 * confidence:g}% interval {low} to {high}, {sample})"


def duration_text(seconds: float) -> str:
    """
    >>> [duration_text(seconds) for seconds in (0.2, 45, 200, 7000)]
    ['1 s', '45 s', '3 min', '1.9 h']
    """
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size_text(size: float) -> str:
    """
    >>> [size_text(size) for size in (0, 950, 48_200, 999_999, 34_560_000, 2e9)]
    ['0 kB', '1 kB', '48 kB', '1 MB', '34.6 MB', '2 GB']
    """
    rounded = float(f"{size:.3g}")
    for unit, suffix in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")):
        if rounded >= unit:
            return f"{rounded / unit:g} {suffix}"
    return f"{size / 1e3:.0f} kB"
