"""Preference labels: a table with columns A, B and label, where 1 prefers B and 0 prefers A."""

from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.tables import column_key, read_header, read_table
from rollscope.formats.tables.layout import parse_number

COLUMNS = ("A", "B", "label")
_WORDS = {"a": 0.0, "b": 1.0, "false": 0.0, "true": 1.0, "tie": 0.5, "equal": 0.5}


def is_preference_table(path: Path) -> bool:
    try:
        return set(map(column_key, COLUMNS)) <= set(map(column_key, read_header(path, COLUMNS)))
    except FormatError:
        return False


def read_preferences(path: Path) -> list[tuple[str, str]]:
    """The names in each (worse, better) pair. Ties (0.5) and rows without a label give none."""
    table = read_table(path, expect=COLUMNS)
    pairs = []
    for line, first, second, text in zip(table.lines, *map(table.text, COLUMNS), strict=True):
        label = _WORDS.get(text.lower(), parse_number(text.replace(",", "."), ".")) if text else 0.5
        if label == 0.5:
            continue
        if label not in (0, 1):
            raise FormatError(
                f"{path}, line {line}: the label is '{text[:40]}'. "
                "Write 0 to prefer A, 1 to prefer B, or 0.5 for a tie."
            )
        if not (first and second):
            raise FormatError(f"{path}, line {line}: A or B is empty. Name both, or delete the row.")
        pairs.append((first, second) if label else (second, first))
    if not pairs:
        raise FormatError(f"{path} holds no preference: every label is empty or a tie. Label some 0 or 1.")
    return pairs
