"""A frame's columns as labels, numbers or settings, in forms that suit millions of rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rollscope.formats.logs.frames.roles import Roles, without_prefix
from rollscope.formats.logs.names import EPISODES, is_score, same_name
from rollscope.formats.logs.series import Floats, Setting
from rollscope.formats.logs.settings import as_setting, is_bookkeeping
from rollscope.formats.tables import column_key

_HYPERPARAMETER = re.compile(
    r"(.*_)?(lr|learning_rate|gamma|tau|lambda|coef|coeff|batch_size|buffer_size|hidden_size|clip_range|decay)"
    r"|n_(steps|envs|epochs|timesteps)|num_(steps|envs)|budget"
)
_EPISODE_NUMBERS = (*EPISODES, "eval_episode", "test_episode", "ep")
_MOST_VARIANTS = 64
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Labels:
    """A column as codes into its distinct values, with None for an empty cell."""

    codes: Any
    values: list[Setting]

    @classmethod
    def of(cls, column: "pd.Series[Any]", *, as_text: bool = False) -> "Labels":
        try:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
        except TypeError:  # Lists, from JSON.
            codes, distinct = pd.factorize(column.astype(str), use_na_sentinel=False)
        settings = [as_setting(None if value is pd.NA else value) for value in distinct]
        if as_text:  # A task named 007 keeps its zeros.
            settings = [
                raw.strip() or None if isinstance(raw, str) else setting
                for raw, setting in zip(distinct, settings, strict=True)
            ]
        first: dict[object, int] = {}
        same = [
            first.setdefault(same_name(value) if isinstance(value, str) else value, code)
            for code, value in enumerate(settings)
        ]
        return cls(np.array(same, dtype=np.min_scalar_type(len(same)))[codes], settings)

    def at(self, row: int) -> Setting:
        return self.values[int(self.codes[row])]

    @property
    def blank(self) -> Any:
        return np.array([value is None for value in self.values])[self.codes]


def as_numbers(column: "pd.Series[Any]") -> Floats | None:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    labels = Labels.of(column)
    values = np.array([value if isinstance(value, int | float) else np.nan for value in labels.values], float)
    found = values[labels.codes]
    return found if np.isfinite(found).sum() * 2 > (~labels.blank).sum() else None


def _joint(keys: list[Labels], size: int) -> Any:
    joint = np.zeros(size, dtype=np.int64)
    for key in keys:
        joint *= int(key.codes.max()) + 1
        joint += key.codes.astype(np.int64, copy=False)
        if joint.max() > size:
            joint = pd.factorize(joint)[0]
    return joint


def row_groups(keys: list[Labels], size: int) -> Iterator[Any]:
    joint = _joint(keys, size)
    counts = np.bincount(joint)
    order = np.argsort(joint, kind="stable")
    del joint
    yield from sorted(np.split(order, counts[counts > 0].cumsum()[:-1]), key=lambda rows: rows[0])


def rising_columns(numbers: dict[str, Floats], identity: list[Labels], size: int) -> list[str]:
    """The columns that only ever rise down the rows of each run, as a count of its progress does."""
    joint = _joint(identity, size)
    order = np.argsort(joint, kind="stable")
    same_run = np.diff(joint[order]) == 0
    if same_run.sum() * 3 < size * 2:  # Under three rows to a run.
        return []
    return [name for name, values in numbers.items() if (np.diff(values[order])[same_run] > 0).all()]


def setting_columns(
    frame: pd.DataFrame,
    roles: Roles,
    identity: list[Labels],
    numbers: dict[str, Floats],
    steps: Floats | None,
) -> dict[str, Labels]:
    """The columns that describe how a run was set up, as against what it achieved."""

    def distinct(*keys: Labels) -> int:
        return int(np.count_nonzero(np.bincount(_joint(list(keys), len(frame)))))

    found = {}
    for name in roles.others:
        bare, is_text = without_prefix(name), name not in numbers
        is_place = column_key(bare) in ("storage", "experiment")
        declared = bare != name or is_place or bool(_HYPERPARAMETER.fullmatch(column_key(bare)))
        is_result = "/" in bare or (is_score(name) and not is_text and not declared)
        # Scores of two checkpoints are never averaged, and a run's episodes never compete.
        is_kept_apart = is_place or column_key(bare) == "checkpoint"
        if is_result or (is_bookkeeping(bare) and not is_kept_apart) or column_key(name) in _EPISODE_NUMBERS:
            continue
        if not is_text and len(np.unique(numbers[name][:_SAMPLED_ROWS])) > _MOST_VARIANTS and not declared:
            continue
        column = Labels.of(frame[name])
        runs, variants = distinct(*identity), distinct(*identity, column)
        shared = len(column.values) * 2 <= variants
        if variants == runs:
            # A final table's unknown numbers are more likely results, such as a rate of 1.0, than settings.
            is_setting = declared or (shared and not column.blank.any() and (is_text or steps is not None))
        else:
            # It changes under one name and seed. That is a sweep only if it tells repeated rows apart.
            at = identity if steps is None else [*identity, Labels.of(pd.Series(steps))]
            apart = distinct(*at, column)
            is_setting = apart > distinct(*at) and (
                declared or (shared and (is_text or apart == len(frame) or bool(roles.run)))
            )
        if is_setting:
            found[name] = column
    return found
