"""The Library's items as tables of checkpoints, runs and other files, to search and filter."""

from collections.abc import Sequence

import pandas as pd

from rollscope.api.rollouts import recent_rollouts
from rollscope.api.sources import checkpoint_order
from rollscope.figures.numbers import counted
from rollscope.files import short_path
from rollscope.formats.items import Item
from rollscope.formats.names import item_name, printable, run_name

_WHOLE_NUMBERS = {"Seed": "Int64", "Step": "Int64"}
_COLUMNS = ["Name", "Kind", "Env", "Algorithm", "Seed", "Step", "Problem", "Format", "Path", "Run"]


def item_table(items: Sequence[Item]) -> pd.DataFrame:
    """One row for each item, each run's in training order; the index is its place in `items`."""
    rows = [
        (
            *(item_name(item), item.kind, item.env, item.algorithm, _fits(item.seed), _fits(item.step)),
            *(item.problem and printable(item.problem), item.format, printable(short_path(item.path))),
            item.run and printable(item.run),
        )
        for item in items
    ]
    order = checkpoint_order(items)
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype(_WHOLE_NUMBERS)
    return table.iloc[sorted(range(len(items)), key=lambda place: order(items[place]))]


def with_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Adds each checkpoint's latest mean return without added noise, and the verdict on it."""
    latest = {
        printable(rollout.policy): rollout
        for rollout in reversed(recent_rollouts())
        if rollout.record.spec is not None and not rollout.record.spec.epsilon
    }
    shown = {path: latest[path] for path in latest.keys() & set(table["Path"])}
    scores = {path: rollout.mean and rollout.mean.value for path, rollout in shown.items()}
    verdicts = {path: rollout.proof.verdict for path, rollout in shown.items()}
    return table.assign(
        **{"Return": table["Path"].map(scores).astype(float), "Against log": table["Path"].map(verdicts)}
    )


def run_table(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each run folder, showing its last checkpoint."""
    in_runs = table[table["Run"].notna()].assign(is_checkpoint=table["Kind"] == "checkpoint")
    groups = in_runs.sort_values(["is_checkpoint", "Step"], na_position="first", kind="stable").groupby("Run")
    runs = groups.tail(1).sort_index().set_index("Run", drop=False)
    known = groups[["Env", "Algorithm", "Seed", "Problem"]].last()
    runs = runs.assign(
        **{name: known[name] for name in known.columns}, Checkpoints=groups["is_checkpoint"].sum()
    )
    return runs.assign(Name=runs["Run"].map(run_name), Path=runs["Run"].map(short_path))


def filtered(
    table: pd.DataFrame, search: str, envs: Sequence[str], algorithms: Sequence[str]
) -> pd.DataFrame:
    """Rows that hold every word of `search`, in any case, and one of the envs and algorithms, if given."""
    keep = pd.Series(True, index=table.index)
    for column, wanted in (("Env", envs), ("Algorithm", algorithms)):
        if wanted:
            keep &= table[column].isin(wanted)
    if words := search.casefold().split():
        columns = table[["Name", "Path", "Env", "Algorithm", "Problem"]].fillna("").itertuples(index=False)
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
