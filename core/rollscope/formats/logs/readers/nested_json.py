"""Scores in nested JSON, such as `{"ppo": {"Hopper-v4": [3100, 2900, 3300]}}`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rollscope.formats.logs.frames.keys import Keyed, join_keyed, key_role
from rollscope.formats.logs.frames.roles import MOST_UNNUMBERED_SEEDS, POSITION, find_roles
from rollscope.formats.logs.names import find_axis, is_score
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.logs.series import SCORE, ParsedLog

_OUTER = "outer position"
_MOST_TASKS = 60
_RISING = 0.6


def nested_frame(content: Any, stem: str, parsed: ParsedLog) -> pd.DataFrame:
    """`stem` is the file's name, which may give the task or the seed."""
    if evaluations := list(_marl_evaluations(content)):
        return pd.DataFrame(evaluations)
    parts = [(keys, part) for keys, part in _parts(content, ()) if not part.empty]
    if len({(len(keys), POSITION in part, _OUTER in part) for keys, part in parts}) != 1:
        raise ValueError("it holds no scores, or not all in the same form and at the same depth")
    frame, named = join_keyed(parts), guess_names((stem,))
    roles = find_roles(list(frame.columns))
    if POSITION not in frame:
        return frame
    if _OUTER in frame:
        lists, length = frame[_OUTER].max(), frame[POSITION].max()
        # Else it may as well be rliable's matrix of runs by tasks, or pairs of a step and a value.
        is_plain = length > max(lists, 3) and (
            length > _MOST_TASKS or (roles.task and frame[roles.task].nunique() > 1)
        )
        if roles.seed or not (roles.step or is_plain):
            raise ValueError("nothing says that its lists of lists are a curve for each seed")
        frame = frame.rename(columns={_OUTER: "seed"})
        roles = find_roles(list(frame.columns))
    if roles.step or (roles.seed and frame.groupby(roles.labels, dropna=False).size().max() == 1):
        return frame.drop(columns=POSITION)
    has_seed = guess_names((str(frame[roles.run][0]),)).seed is not None if roles.run else False
    if roles.seed or has_seed or named.seed is not None:
        return frame.rename(columns={POSITION: "entry"})
    if roles.task and frame[POSITION].max() <= MOST_UNNUMBERED_SEEDS and not _rise(parts):
        parsed.notes.append(f"{stem}: each number in a list counts as the score of one training run.")
        return frame.rename(columns={POSITION: "seed"})
    return frame


def is_plainly_scores(content: Any) -> bool:
    """For a file that nobody pointed at, since settings are kept under the names of algorithms too."""
    if any(_marl_evaluations(content)):
        return True
    parts = list(_parts(content, ()))
    if not parts or any(set(part.columns) - {SCORE, POSITION, _OUTER} for _, part in parts):
        return True
    role = key_role([keys[-1] if keys else "" for keys, _ in parts])
    return role == "seed" or (role is not None and all(len(part) > 2 for _, part in parts))


def _marl_evaluations(content: Any, keys: tuple[str, ...] = ()) -> Iterator[dict[str, Any]]:
    """marl-eval's form, as Mava and BenchMARL write it: suite, task, algorithm, seed, evaluation."""
    if isinstance(content, dict) and len(keys) < 5:
        for key, inner in content.items():
            yield from _marl_evaluations(inner, (*keys, key))
    elif isinstance(content, dict) and "step_count" in content:
        means = {name: np.mean(value) for name, value in content.items() if _is_numbers(value, 1)}
        named = dict(zip(("domain", "task", "algorithm", "seed"), keys, strict=False))
        yield named | {"step": means.pop("step_count")} | means


def _parts(content: Any, keys: tuple[str, ...]) -> Iterator[Keyed]:
    if isinstance(content, dict):
        if any(is_score(key) and _is_numbers(value) for key, value in content.items()):
            yield keys, _record(content)
            return
        for key, value in content.items():
            if not isinstance(value, str):
                yield from _parts(value, (*keys, key))
    elif _is_numbers(content):
        yield keys, _record({SCORE: content})
    elif isinstance(content, list) and all(isinstance(each, dict) for each in content):
        for place, each in enumerate(content, 1):
            for inner, part in _parts(each, keys):
                is_unnamed_curve = POSITION in part and not find_roles(list(part.columns)).labels
                yield inner, part.assign(**{_OUTER: place}) if is_unnamed_curve else part
    elif content is not None:
        raise ValueError(f"what lies under '{'/'.join(keys)}' is not numbers")


def _is_numbers(value: Any, depth: int = 2) -> bool:
    if isinstance(value, list) and depth:
        return all(each is None or _is_numbers(each, depth - 1) for each in value)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _record(record: dict[str, Any]) -> pd.DataFrame:
    """Names and numbers, with lists that run side by side: those as long as the first list of scores."""
    plain = {key: value for key, value in record.items() if not isinstance(value, list | dict)}
    lists = {key: value for key, value in record.items() if value and isinstance(value, list)}
    name = next((key for key in lists if is_score(key) and _is_numbers(lists[key])), None)
    if name is None:
        return pd.DataFrame([plain])
    if all(isinstance(each, list) for each in lists[name]):
        axis = find_axis(lists)[0]
        shared = plain | ({axis: lists[axis]} if axis else {})
        curves = (
            _record(shared | {name: curve}).assign(**{_OUTER: at}) for at, curve in enumerate(lists[name], 1)
        )
        return pd.concat(curves, ignore_index=True)
    size = len(lists[name])
    beside = {"seed" if key == "seeds" else key: value for key, value in lists.items() if len(value) == size}
    # A summary beside the list, such as its mean, is no rival to it.
    plain = {key: value for key, value in plain.items() if not is_score(key)}
    return pd.DataFrame(plain | beside | {POSITION: range(1, size + 1)})


def _rise(parts: list[Keyed]) -> bool:
    """Seeds come in no order, while the points of a curve go up."""
    scores = (part[next(filter(is_score, part.columns))].astype(float).dropna() for _, part in parts)
    ranks = [each.rank().to_numpy() for each in scores if each.nunique() > 2]
    return bool(ranks and np.mean([np.corrcoef(each, range(len(each)))[0, 1] for each in ranks]) > _RISING)
