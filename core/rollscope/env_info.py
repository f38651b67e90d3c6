"""The numbers in an env's `info`: kept at each step, and boiled down for each episode."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from rollscope.episode import Array, Episode
from rollscope.info_kinds import exact_terms, is_summed, kind_of, may_be_term

MOST_NAMES = 100
"""Past this many, only names of rewards, costs and success are kept, and as many again at most."""
_LONGEST_ARRAY, _DEEPEST = 8, 4
_FLAGS = frozenset({bool, np.bool_})
_PLAIN = _FLAGS | {float, np.float64, np.float32, np.int64, np.int32}
# Our own messages between wrappers, an old API's, a policy's input, and a clock's.
_SKIPPED = frozenset({"rollscope_signals", "new_life", "TimeLimit.truncated", "action_mask", "episode.t"})
Numbers = dict[str, Any]


def numbers_in(info: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> Numbers:
    """Flags and numbers, by dotted name. Text, objects and long arrays are left out.

    >>> numbers_in({"ok": True, "terms": {"run": 2}, "goal": [1.0, 2.0], "name": "a", "map": np.eye(3)})
    {'ok': True, 'terms.run': 2.0, 'goal.0': 1.0, 'goal.1': 2.0}
    """
    found: Numbers = {}
    for key, value in info.items():
        if (name := f"{prefix}{key}") in _SKIPPED:
            continue
        if type(value) in _PLAIN:
            found[name] = value
        elif isinstance(value, int | Real):
            with suppress(OverflowError):
                found[name] = float(value)
        elif isinstance(value, Mapping):
            found |= numbers_in(value, f"{name}.", depth + 1) if depth < _DEEPEST else {}
        elif len(parts := _short_array(value)) == 1 and not isinstance(value, list):
            found[name] = parts[0]
        else:
            found |= {f"{name}.{index}": part for index, part in enumerate(parts)}
    return found


def _short_array(value: Any) -> list[Any]:
    """The numbers of a list, or of NumPy's, torch's or JAX's array."""
    with suppress(Exception):
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", None)
        if shape is not None and math.prod(shape) <= _LONGEST_ARRAY:
            array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
            if array.dtype.kind in "biuf" and array.size <= _LONGEST_ARRAY:
                return list(array.ravel().tolist())
    return []


def over_repeats(outer: Numbers, inner: Sequence[Numbers]) -> Numbers:
    """For one step of a wrapper that took these `inner` steps. Their costs and reward terms add up, as
    their rewards do, and a number that the wrapper did not pass on is the last that they reported."""
    found: Numbers = {}
    for numbers in inner:
        for name, value in numbers.items():
            found[name] = float(found[name]) + float(value) if name in found and is_summed(name) else value
    return outer | {name: value for name, value in found.items() if is_summed(name) or name not in outer}


class InfoLog:
    """One running episode's numbers."""

    def __init__(self) -> None:
        self._steps = 0
        self._columns: dict[str, dict[int, Any]] = {}

    def add(self, numbers: Numbers) -> None:
        for name, value in numbers.items():
            if name in self._columns:
                self._columns[name][self._steps] = value
            elif len(self._columns) < MOST_NAMES * (1 + (is_summed(name) or kind_of(name) == "success")):
                self._columns[name] = {self._steps: value}
        self._steps += 1

    def arrays(self) -> dict[str, Array]:
        """As `Episode.info` holds them."""
        found = {}
        for name, column in self._columns.items():
            is_flag = _FLAGS.issuperset(map(type, column.values()))
            found[name] = values = np.array(list(column.values()), dtype=bool if is_flag else float)
            if len(values) < self._steps:
                found[name] = np.ma.MaskedArray(np.zeros(self._steps, values.dtype), mask=True)
                found[name][list(column)] = values
        return found


class Totals(NamedTuple):
    """Of one name, over the steps that reported it. What is not finite is None."""

    kind: Literal["flag", "term", "number"]
    """A term is part of the reward, although its name does not say so."""
    sum: float | None
    mean: float | None
    last: float | None
    min: float | None
    max: float | None


def totals_text(episode: Episode) -> str | None:
    """What the index keeps, so that a metric needs no episode to be read."""
    if episode.info is None:
        return None
    has_unknown = any(may_be_term(name, one) and not is_summed(name) for name, one in episode.info.items())
    terms, totals = exact_terms(episode) if has_unknown else {}, {}
    for name, column in episode.info.items():
        values = column if type(column) is np.ndarray else np.ma.compressed(column)
        with np.errstate(all="ignore"):
            total = values.sum()
        numbers = map(float, (total, total / len(values), values[-1], values.min(), values.max()))
        kind = "flag" if values.dtype == bool else "term" if name in terms and values.any() else "number"
        totals[name] = [kind, *(number if math.isfinite(number) else None for number in numbers)]
    return json.dumps(totals, separators=(",", ":"))


def read_totals(text: str) -> dict[str, Totals]:
    return {name: Totals(*parts) for name, parts in json.loads(text).items()}
