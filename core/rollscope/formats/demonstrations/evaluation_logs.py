"""A clone's evaluation as a `.log` pickle of [steps, returns]: one length and one return an episode."""

from pathlib import Path
from typing import Any

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations, collect
from rollscope.formats.limits import MAX_METADATA_BYTES, read_limited
from rollscope.formats.restricted_pickle import load_pickle

_MOST_STEPS = 50_000_000


def read_evaluation_log(path: Path) -> Demonstrations:
    content = load_pickle(read_limited(path, MAX_METADATA_BYTES), source=path)
    try:
        steps, returns = (np.asarray(column, dtype=float).reshape(-1) for column in content)
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"{path} is not [steps, returns]. Give the log of a clone's evaluation.") from error
    if len(steps) != len(returns):
        raise FormatError(f"{path} has {len(steps)} lengths but {len(returns)} returns. Write it again.")
    if np.nansum(np.abs(steps)) > _MOST_STEPS:
        raise FormatError(f"{path} counts over {_MOST_STEPS:,} steps. Check that it is [steps, returns].")
    entries = enumerate(zip(steps, returns, strict=True))
    return collect(path, entries, _demonstration, format="log", has_actions=False, rewards="returns")


def _demonstration(entry: tuple[Any, Any]) -> Demonstration:
    steps, total = entry
    if not (steps >= 1 and steps.is_integer() and np.isfinite(total)):
        raise ValueError(f"it has {steps:g} steps and a return of {total:g}")
    rewards = np.zeros(int(steps))
    rewards[-1] = total
    return Demonstration(actions=np.broadcast_to(0, len(rewards)), rewards=rewards)
