"""Long runs that show whether a method works. Each takes seeds as arguments, and resumes where it stopped."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build" / "hard-cases"
SEEDS = (0, 1, 2)
FRESH = 500_000
"""The first episode seed of every trial, far from those that anything learned from."""

Row = Mapping[str, object]


def print_table(rows_of: Callable[[int], Iterable[Row]]) -> None:
    """In Markdown, a row as soon as it is known. The workspace keeps every episode for the next call."""
    os.environ["ROLLSCOPE_HOME"] = str(FOLDER / "workspace")
    seeds = [int(argument) for argument in sys.argv[1:]] or SEEDS
    for place, row in enumerate({"Seed": seed, **row} for seed in seeds for row in rows_of(seed)):
        if not place:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
