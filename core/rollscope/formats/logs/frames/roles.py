"""Tells which columns of a table of results say what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.formats.logs import names
from rollscope.formats.logs.series import ENV_STEPS

EXPECTED = (
    *names.ALGORITHM,
    *names.TASK,
    *names.SEED,
    *names.SCORES,
    *names.STEPS,
    *names.RUN,
    *names.RETURNS,
)
MOST_UNNUMBERED_SEEDS = 30
POSITION = "list_index"
"""Numbers the members of a JSON list, where nothing says what they are."""
SEED_COLUMN = re.compile(r"(?:(?:seed|run|s)_?)?(\d{1,10})")
CHART_COLUMN = re.compile(r"(?P<run>.+) - (?P<metric>.+)")
"""How Weights & Biases heads a chart's export: one column for each run."""
_CONFIG_PREFIX = re.compile(r"(config|params|hparams|args)[./]", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Roles:
    algorithm: str | None
    task: str | None
    task_part: str | None
    """Such as the domain, which makes a task's name whole."""
    seed: str | None
    run: str | None
    state: str | None
    metric: str | None
    """In a fully long table, the column that says what each row's value is."""
    step: str | None
    unit: str
    others: tuple[str, ...]

    @property
    def labels(self) -> list[str]:
        roles = (self.algorithm, self.task, self.task_part, self.seed, self.run, self.state, self.metric)
        return [column for column in roles if column is not None]


def split_download(stem: str) -> tuple[str, str | None]:
    """The run and the tag in the name that TensorBoard gives a downloaded curve.

    >>> split_download("run-PPO_1-tag-train_loss"), split_download("scores")
    (('PPO_1', 'train_loss'), ('scores', None))
    """
    found = re.fullmatch(r"run[-_](.+)[-,]tag[-_](.+)", stem)
    return (found[1], found[2]) if found else (stem, None)


def without_prefix(column: str) -> str:
    return _CONFIG_PREFIX.sub("", column, count=1) if _CONFIG_PREFIX.match(column) else column


def find_roles(columns: Sequence[str]) -> Roles:
    left = {without_prefix(column): column for column in columns if column}

    def take(wanted: Sequence[str]) -> str | None:
        found = names.first_of(left, wanted)
        return None if found is None else left.pop(found)

    # In a sweep of Weights & Biases, the agent is the process that ran the job.
    if "Agent" in left and {"Sweep", "Runtime", "Created"} & left.keys():
        del left["Agent"]
    axis, unit = names.find_axis(left)
    step = None if axis is None else left.pop(axis)
    if len(columns) > 1 and all(map(CHART_COLUMN.fullmatch, columns[1:])):
        # A chart's first column is its x-axis, whatever its name.
        step, (_, unit) = columns[0], names.find_axis(columns[:1])
        unit, left = (
            unit or (ENV_STEPS if "step" in step.lower() else step),
            {name: name for name in columns[1:]},
        )
    return Roles(
        algorithm=take(names.ALGORITHM),
        task=take(names.TASK),
        task_part=take(names.TASK_PARTS),
        seed=take(names.SEED),
        run=take(names.RUN),
        state=take(("state", "status")),
        metric=take(("metric", "tag")),
        step=step,
        unit=unit,
        others=tuple(left.values()),
    )


def holds_scores(columns: Sequence[str], *, is_named: bool) -> bool:
    """Whether a table that nobody pointed at is plainly one of results.

    Args:
        is_named: Its file's name may say whose results they are.
    """
    roles = find_roles(columns)
    named = sum(role is not None for role in (roles.algorithm, roles.task, roles.seed))
    if roles.step and any(CHART_COLUMN.fullmatch(column) for column in roles.others):
        return True
    if scores := [column.lower() for column in roles.others if names.is_score(column)]:
        is_curve = roles.step is not None and scores != ["value"]
        return bool(
            roles.algorithm
            or named >= 2
            or (roles.seed and (is_curve or is_named))
            or (is_curve and is_named)
        )
    return named >= 2 and bool(roles.others)
