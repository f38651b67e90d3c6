"""Joins tables that each lie under some keys: a workbook's sheets, or the members of nested JSON."""

from collections.abc import Sequence

import pandas as pd

from rollscope.formats.logs.frames.roles import SEED_COLUMN, find_roles
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.tables import column_key

Keyed = tuple[tuple[str, ...], pd.DataFrame]
UNKNOWN_KEY = "config.key"
"""Heads, with its depth, a level of keys for which no role is left."""


def key_role(keys: Sequence[str]) -> str | None:
    """What the keys of one level stand for, going by the familiar ones among them."""
    if all(SEED_COLUMN.fullmatch(column_key(key)) for key in keys):
        return "seed"
    guesses = [vars(guess_names((key,))) for key in set(keys)]
    found = [role for role in ("algorithm", "task") if any(guess[role] for guess in guesses)]
    if len(found) > 1 or (found and all(guess["seed"] is not None for guess in guesses)):
        return "run"
    return next(iter(found), None)


def join_keyed(parts: Sequence[Keyed]) -> pd.DataFrame:
    """Each level of keys becomes a column. Rows under different keys are never taken for one run's."""
    frame = pd.concat([part for _, part in parts], ignore_index=True)
    sizes = [len(part) for _, part in parts]
    levels = [[*level] for level in zip(*(keys for keys, _ in parts), strict=True)]
    for place, level in sorted(enumerate(levels, 1), key=lambda each: key_role(each[1]) is None):
        role, roles = key_role(level), find_roles(list(frame.columns))
        if role is None and len(set(level)) == 1:
            continue
        # On known tasks any other name competes. A run's name is settled as a folder's is, or asked about.
        role = role or ("algorithm" if roles.task else "run")
        frame[f"{UNKNOWN_KEY} {place}" if getattr(roles, role) else role] = (
            pd.Series(level).repeat(sizes).array
        )
    return frame
