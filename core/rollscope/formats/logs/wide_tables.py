"""Turns a wide table, with a column for each seed, algorithm, task or run, into a tidy one."""

import pandas as pd

from rollscope.errors import FormatError
from rollscope.formats.logs import names
from rollscope.formats.logs.score_columns import CHART_COLUMN, SEED_COLUMN, find_roles, is_score
from rollscope.formats.logs.series import SCORE
from rollscope.formats.logs.settings import is_bookkeeping
from rollscope.formats.tables import column_key

_SUMMARIES = ("mean", "std", "median", "average", "avg", "total", "min", "max", "index", "#", "unnamed:_0")


def make_tidy(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    roles = find_roles(list(frame.columns))
    kept = [*roles.labels, *([roles.step] if roles.step else [])]
    numeric = [name for name in roles.others if pd.api.types.is_numeric_dtype(frame[name])]
    text = [name for name in roles.others if name not in numeric]

    charts = {name: found for name in numeric if (found := CHART_COLUMN.fullmatch(name))}
    if charts and not roles.labels:
        parts = [
            frame[[*kept, name]].dropna().set_axis([*kept, found["metric"]], axis=1).assign(run=found["run"])
            for name, found in charts.items()
            if not name.endswith(("__MIN", "__MAX")) and not found["metric"].startswith("_step")
        ]
        if not parts:
            raise FormatError(f"{source} has only steps and bands, and no metric. Export the chart again.")
        return pd.concat(parts, ignore_index=True)

    seeds = {name: found[1] for name in numeric if (found := SEED_COLUMN.fullmatch(column_key(name)))}
    if len(seeds) > 1 and roles.seed is None and kept:
        return _melt(frame.rename(columns=seeds), [*kept, *text], list(seeds.values()), "seed")

    complete = roles.algorithm and roles.task and roles.seed
    if complete or roles.metric or any(map(is_score, roles.others)) or (roles.run and not roles.seed):
        return frame
    values = [name for name in numeric if column_key(name) not in _SUMMARIES and not is_bookkeeping(name)]
    if len(values) == 1 and roles.algorithm:
        return frame
    plain = all(column_key(name) in names.KNOWN_ALGORITHMS for name in values)
    if not values or not (kept or plain):
        raise FormatError(
            f"{source} does not look like a table of scores. Name its columns algorithm, task, seed and "
            f"score; it has {', '.join(name for name in frame.columns[:12] if name) or 'none'}."
        )
    if roles.algorithm:
        return _melt(frame, [*kept, *text], values, "task")
    return _melt(frame, [*kept, *text], values, "algorithm" if roles.seed or roles.task or plain else "run")


def _melt(frame: pd.DataFrame, kept: list[str], values: list[str], meaning: str) -> pd.DataFrame:
    # An empty cell of a wide table is a run that was never made.
    return frame.melt(kept, values, var_name=meaning, value_name=SCORE).dropna(subset=SCORE)
