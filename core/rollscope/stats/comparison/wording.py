"""Small pieces of the sentences in verdicts and notes."""

from collections.abc import Iterable

_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def counted(count: int, singular: str, plural: str | None = None, *, in_words: bool = False) -> str:
    """
    >>> counted(1, "run"), counted(5, "seed", in_words=True)
    ('1 run', 'five seeds')
    """
    number = _WORDS[count] if in_words and count < len(_WORDS) else f"{count:,}"
    return f"{number} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Iterable[str], most: int = 3) -> str:
    """
    >>> listed("ab"), listed("abcde")
    ('a and b', 'a, b and 3 more')
    """
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
