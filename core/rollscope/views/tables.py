"""A result's frame as a table for readers."""

from typing import TYPE_CHECKING, Any

from rollscope.formats.logs.names import spoken
from rollscope.formats.tables import to_csv
from rollscope.stats.correlation import correlation_text
from rollscope.views.view import Table
from rollscope.wording import number_text

if TYPE_CHECKING:
    import pandas as pd

_HEADINGS = {
    "n": "n",
    "p": "p",
    "sd": "SD",
    "var": "VaR",
    "cvar": "CVaR",
    "noise": "ε",
    "r_hat": "Worst R-hat",
    "effective_samples": "Fewest effective samples",
    "mean_low": "95% low",
    "mean_high": "95% high",
    "reward_sd": "SD between rewards",
    "episode_sd": "SD between episodes",
}
_ALGORITHMS = ("algorithm", "name")
_SHARES = ("success_rate", "gain_kept")


def heading(column: Any) -> str:
    """Our own columns' names in words. Anything else is a user's name, and stays as it is.

    >>> [heading(name) for name in ("mean_length", "cvar", "PPO · my_env-v0")]
    ['Mean length', 'CVaR', 'PPO · my_env-v0']
    """
    name = str(column)
    is_ours = name.isidentifier() and name.islower()
    return _HEADINGS.get(name, name.replace("_", " ").capitalize() if is_ours else name)


def as_table(frame: "pd.DataFrame") -> Table:
    """Every column as it is, for a CSV file. What is missing becomes None."""
    plain = frame.astype(object).where(frame.notna(), None)
    return Table(columns=[str(name) for name in frame], rows=plain.to_numpy().tolist())


def csv_text(frame: "pd.DataFrame") -> str:
    table = as_table(frame)
    return to_csv(table.columns, table.rows)


def readable(frame: "pd.DataFrame") -> Table:
    """With headings in words. The columns `x_low` and `x_high` join `x`, as its interval."""
    table = as_table(frame)
    columns = {name: [row[place] for row in table.rows] for place, name in enumerate(table.columns)}
    for name in table.columns:
        if f"{name}_low" in columns and f"{name}_high" in columns:
            estimates = zip(
                columns[name], columns.pop(f"{name}_low"), columns.pop(f"{name}_high"), strict=True
            )
            columns[name] = [_with_interval(*estimate) for estimate in estimates]
        elif name in _ALGORITHMS:
            columns[name] = [spoken(one) if isinstance(one, str) else one for one in columns[name]]
        elif name in _SHARES:
            columns[name] = [None if share is None else f"{share:.0%}" for share in columns[name]]
    return Table(
        columns=list(map(heading, columns)), rows=list(map(list, zip(*columns.values(), strict=True)))
    )


def _with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None or low is None or high is None:
        return number_text(value)
    like_a_share = 0.1 <= max(abs(low), abs(high)) <= 1
    texts = [correlation_text(end) if like_a_share else number_text(end) for end in (value, low, high)]
    return "{} ({} to {})".format(*texts)
