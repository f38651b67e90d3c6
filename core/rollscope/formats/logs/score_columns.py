"""Tells which columns of a table of results say what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rollscope.formats.logs import names
from rollscope.formats.logs.series import ENV_STEPS
from rollscope.formats.tables import column_key

EXPECTED = (*names.ALGORITHM, *names.TASK, *names.SEED, *names.SCORES, *names.STEPS, *names.RUN)
SEED_COLUMN = re.compile(r"(?:(?:seed|run|s)_?)?(\d{1,10})")
CHART_COLUMN = re.compile(r"(?P<run>.+) - (?P<metric>.+)")
"""How Weights & Biases heads a chart's export: one column for each run."""
_CONFIG_PREFIX = re.compile(r"(config|params|hparams|args)[./]", re.IGNORECASE)
_SCORE_WORD = re.compile(r"score|return|reward|rew_?mean|success")


@dataclass(frozen=True, kw_only=True)
class Roles:
    algorithm: str | None
    task: str | None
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
        roles = (self.algorithm, self.task, self.seed, self.run, self.state, self.metric)
        return [column for column in roles if column is not None]


def without_prefix(column: str) -> str:
    return _CONFIG_PREFIX.sub("", column, count=1) if _CONFIG_PREFIX.match(column) else column


def is_score(column: str) -> bool:
    key = column_key(column)
    return key in names.SCORES or bool(_SCORE_WORD.search(key))


def find_roles(columns: Sequence[str]) -> Roles:
    left = {without_prefix(column): column for column in columns if column}

    def take(wanted: Sequence[str]) -> str | None:
        found = names.first_of(left, wanted)
        return None if found is None else left.pop(found)

    axes = (((*names.STEPS,), ENV_STEPS), (names.EPISODES, "episodes"), (names.ITERATIONS, "iterations"))
    step, unit = next(((column, unit) for wanted, unit in axes if (column := take(wanted))), (None, ""))
    return Roles(
        algorithm=take(names.ALGORITHM),
        task=take(names.TASK),
        seed=take(names.SEED),
        run=take(names.RUN),
        state=take(("state", "status")),
        metric=take(("metric", "tag")),
        step=step,
        unit=unit,
        others=tuple(left.values()),
    )


def holds_scores(columns: Sequence[str]) -> bool:
    """Whether a table that nobody pointed at is plainly one of results."""
    roles = find_roles(columns)
    named = sum(role is not None for role in (roles.algorithm, roles.task, roles.seed))
    if roles.step and any(CHART_COLUMN.fullmatch(column) for column in roles.others):
        return True
    if any(map(is_score, roles.others)):
        return roles.algorithm is not None or named >= 2
    return named >= 2 and bool(roles.others)
