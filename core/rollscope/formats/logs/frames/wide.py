"""Turns a wide table, with a column for each seed, algorithm, task or run, into a tidy one."""

from dataclasses import replace

import pandas as pd

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.frames.roles import CHART_COLUMN, SEED_COLUMN, Roles, find_roles
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.logs.series import SCORE
from rollscope.formats.logs.settings import is_bookkeeping
from rollscope.formats.tables import column_key
from rollscope.naming_options import Meaning

_SUMMARIES = ("mean", "std", "median", "average", "avg", "total", "min", "max", "index", "#", "unnamed:_0")


def make_tidy(frame: pd.DataFrame, source: str, names_are: Meaning | None) -> tuple[pd.DataFrame, Roles]:
    roles = find_roles(list(frame.columns))
    kept = [*roles.labels, *([roles.step] if roles.step else [])]
    numeric = [name for name in roles.others if pd.api.types.is_numeric_dtype(frame[name])]
    text = [name for name in roles.others if name not in numeric]

    charts = {name: found for name in numeric if (found := CHART_COLUMN.fullmatch(name))}
    if charts and not roles.labels:
        parts = [
            frame[[*kept, name]].dropna().set_axis([*kept, found["metric"]], axis=1).assign(run=found["run"])
            for name, found in charts.items()
            if not name.endswith(("__MIN", "__MAX")) and found["metric"] not in ("_step", roles.step)
        ]
        metrics = dict.fromkeys(part.columns[-2] for part in parts)
        if not parts:
            raise FormatError(f"{source} has only steps and bands, and no metric. Export the chart again.")
        return pd.concat(parts, ignore_index=True), replace(roles, run="run", others=tuple(metrics))

    seeds = {name: found[1] for name in numeric if (found := SEED_COLUMN.fullmatch(column_key(name)))}
    if len(seeds) > 1 and roles.seed is None and kept:
        return _melt(frame.rename(columns=seeds), [*kept, *text], list(seeds.values()), "seed")

    values = [name for name in numeric if column_key(name) not in _SUMMARIES and not is_bookkeeping(name)]
    if not roles.metric and values and (meaning := _meaning(values, roles, names_are)):
        return _melt(frame, [*kept, *text], values, meaning)
    if not kept and not any(map(names.is_score, roles.others)) and len(values) < 2:
        raise FormatError(
            f"{source} does not look like a table of scores. Name its columns algorithm, task, seed and "
            f"score; it has {', '.join(name for name in frame.columns[:12] if name) or 'none'}."
        )
    return frame, roles


def _meaning(headings: list[str], roles: Roles, names_are: Meaning | None) -> str | None:
    """What a column of numbers stands for. None where each is a metric, or where nothing says."""
    if names.first_of(headings, (*names.SCORES, *names.RETURNS)):
        return None
    guesses = [guess_names((name,)) for name in headings if not names.is_other_quantity(name)]
    found = [
        key for key in ("algorithm", "task", "seed") if any(vars(each)[key] is not None for each in guesses)
    ]
    if any(map(names.is_score, headings)) and not all(each.algorithm or each.task for each in guesses):
        found = []
    if "seed" in found and roles.seed is None:
        return "run" if roles.run is None and (len(found) > 1 or roles.algorithm or names_are) else None
    free = [key for key in found if key != "seed" and getattr(roles, key) is None]
    if len(free) == 2:
        return "run"
    told = names_are and names_are.removesuffix("s")
    return told if told and getattr(roles, told) is None else next(iter(free), None)


def _melt(
    frame: pd.DataFrame, kept: list[str], values: list[str], meaning: str
) -> tuple[pd.DataFrame, Roles]:
    # An empty cell of a wide table is a run that was never made.
    tidy = frame[[*kept, *values]].melt(kept, var_name=meaning, value_name=SCORE).dropna(subset=SCORE)
    return tidy, find_roles(list(tidy.columns))
