"""The Library's tables of checkpoints, runs and other files; the workspace's size; the doctor's findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rollscope.files import short_path
from rollscope.formats.items import Item, checkpoint_order
from rollscope.formats.names import item_names, printable, run_name, run_prefixes
from rollscope.wording import counted

if TYPE_CHECKING:
    import pandas as pd


_WHOLE_NUMBERS = {"seed": "Int64", "step": "Int64"}
_COLUMNS = ["name", "kind", "env", "algorithm", "seed", "step", "problem", "format", "path", "run"]
_ABOUT = ["name", "env", "algorithm", "seed"]
_SCORE = ["step", "mean_return", "against_log", "problem", "path"]
_SHOWN = {
    "checkpoints": [*_ABOUT, *_SCORE],
    "runs": [*_ABOUT, "checkpoints", *_SCORE],
    "other": ["name", "kind", "format", "env", "algorithm", "problem", "path"],
}
Show = Literal["checkpoints", "runs", "other"]
RETURN_MEANING = (
    "A return is the mean of that file's fullest finished rollout in its own env, with no noise or step cap."
)


def rows_of(table: "pd.DataFrame", show: Show) -> "pd.DataFrame":
    if show == "runs":
        return run_table(table)
    return table[(table["kind"] == "checkpoint") == (show == "checkpoints")]


def shown_columns(rows: "pd.DataFrame", show: Show) -> "pd.DataFrame":
    """Without those that are empty."""
    return rows[[name for name in _SHOWN[show] if rows[name].notna().any() or name in ("name", "path")]]


def item_table(items: Sequence[Item]) -> "pd.DataFrame":
    """One row for each item, each run's in training order; the index is its place in `items`."""
    import pandas as pd

    rows = [
        (
            *(name, item.kind, item.env, item.algorithm, _fits(item.seed), _fits(item.step)),
            *(item.problem and printable(item.problem), item.format, printable(short_path(item.path))),
            item.run and printable(item.run),
        )
        for name, item in zip(item_names(items), items, strict=True)
    ]
    order = checkpoint_order(items)
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype(_WHOLE_NUMBERS)
    return table.iloc[sorted(range(len(items)), key=lambda place: order(items[place]))]


def run_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """One row for each run folder, showing its last checkpoint."""
    in_runs = table[table["run"].notna()].assign(is_checkpoint=table["kind"] == "checkpoint")
    groups = in_runs.sort_values(["is_checkpoint", "step"], na_position="first", kind="stable").groupby("run")
    runs = groups.tail(1).sort_index().set_index("run", drop=False)
    known = groups[["env", "algorithm", "seed", "problem"]].last()
    # A folder of unrelated checkpoints must not lend one's env to another.
    checkpoints = in_runs[in_runs["is_checkpoint"]].groupby("run")[["env", "algorithm"]]
    mixed = (checkpoints.nunique() > 1).any(axis=1).reindex(known.index, fill_value=False)
    known.loc[mixed] = runs.loc[known.index[mixed], known.columns]
    runs = runs.assign(
        **{name: known[name] for name in known.columns}, checkpoints=groups["is_checkpoint"].sum()
    )
    prefixes = run_prefixes(runs["run"])
    names = [prefixes.get(run, "") + run_name(run) for run in runs["run"]]
    return runs.assign(name=names, path=runs["run"].map(short_path))


def filtered(
    table: "pd.DataFrame", search: str, envs: Sequence[str], algorithms: Sequence[str]
) -> "pd.DataFrame":
    """Rows that hold every word of `search`, in any case, and one of the envs and algorithms, if given."""
    import pandas as pd

    keep = pd.Series(True, index=table.index)
    for column, wanted in (("env", envs), ("algorithm", algorithms)):
        if wanted:
            keep &= table[column].isin(wanted)
    if words := search.casefold().split():
        columns = table[["name", "path", "env", "algorithm", "problem"]].fillna("").itertuples(index=False)
        text = pd.Series([" ".join(row).casefold() for row in columns], index=table.index, dtype="string")
        for word in words:
            keep &= text.str.contains(word, regex=False)
    return table[keep]


def library_headline(items: Sequence[Item]) -> str:
    checkpoints = [item for item in items if item.kind == "checkpoint"]
    runs = {item.run for item in checkpoints or items} - {None}
    envs = {item.env for item in checkpoints or items} - {None}
    found = counted(len(checkpoints), "checkpoint") if checkpoints else counted(len(items), "file")
    where = (f" from {counted(len(runs), 'run')}" if runs else "") + (
        f" on {counted(len(envs), 'env')}" if envs else ""
    )
    problems = sum(item.problem is not None for item in items)
    return f"{found}{where}" + (
        f"; {counted(problems, 'item needs', 'items need')} attention." if problems else "."
    )


def _fits(number: int | None) -> int | None:
    return number if number is not None and abs(number) < 2**63 else None


PARTS = {
    "episodes": "Episodes",
    "films": "Films",
    "scores": "Reward scores",
    "pins": "Pins",
    "made": "Trained and generated here",
    "index": "Index",
}


@dataclass(frozen=True, kw_only=True)
class Usage:
    root: Path
    parts: dict[str, int]
    """Bytes, under the keys of `PARTS`."""
    film_cap: int

    @property
    def total(self) -> int:
        return sum(self.parts.values())


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    """The episodes of one job."""

    id: str
    title: str
    created: float
    size: int
    """In bytes, counting in full the episodes that other results share."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    area: Literal["core", "extras", "rendering", "workspace"]
    name: str
    state: Literal["ok", "missing", "broken"]
    """What is `missing` is optional."""
    detail: str
    fix: str | None = None
