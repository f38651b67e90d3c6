"""Numbers as they are written in sentences, tables and labels."""

import math
from collections.abc import Iterable


def number_text(value: float | None) -> str:
    """Three significant digits, or the whole number where that has more.

    >>> [number_text(value) for value in (9535.45, -156.99, 12.345, 0.01234, 0.0, None)]
    ['9,535', '-157', '12.3', '0.0123', '0', 'undefined']
    """
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value + 0.0:.3g}"


def duration_text(seconds: float) -> str:
    """In seconds, minutes or hours.

    >>> [duration_text(seconds) for seconds in (0.2, 45, 200, 7000)]
    ['1 s', '45 s', '3 min', '1.9 h']
    """
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size_text(size: float) -> str:
    """A number of bytes, in decimal units.

    >>> [size_text(size) for size in (0, 950, 48_200, 999_999, 34_560_000, 2e9)]
    ['0 kB', '1 kB', '48 kB', '1 MB', '34.6 MB', '2 GB']
    """
    rounded = float(f"{size:.3g}")
    for unit, suffix in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")):
        if rounded >= unit:
            return f"{rounded / unit:g} {suffix}"
    return f"{size / 1e3:.0f} kB"


_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def counted(count: int, singular: str, plural: str | None = None, *, in_words: bool = False) -> str:
    """A number with its noun.

    >>> counted(1, "run"), counted(5, "seed", in_words=True)
    ('1 run', 'five seeds')
    """
    number = _WORDS[count] if in_words and count < len(_WORDS) else f"{count:,}"
    return f"{number} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Iterable[str], most: int = 3) -> str:
    """Names joined with commas and "and". Beyond `most`, the rest are counted.

    >>> listed("ab"), listed("abcde")
    ('a and b', 'a, b and 3 more')
    """
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
