"""Tests how a critic is read, and on which dynamics it was trained, by the Bellman equation."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.errors import EpisodeError
from rollscope.policies.layers import Critics
from rollscope.specs import FileRef, PolicySpec, RolloutSpec

_MOST_STEPS = 200
# On published Pendulum critics, the right torque left 0.01 to 0.11 unexplained, and half of it 0.24 to 0.69.
_FITS, _CLEARLY_BETTER = 0.2, 0.5


def with_critics(policy: PolicySpec, paths: Sequence[Path], critics: Critics) -> PolicySpec:
    return replace(
        policy,
        files={**policy.files, **{f"critic{at}": FileRef.of(path) for at, path in enumerate(paths)}},
        options={**policy.options, "critics": asdict(critics)},
    )


def misfit(spec: RolloutSpec, seeds: range) -> float:
    """The share of the rewards' variance that the values before and after each step leave unexplained.

    A regression needs neither the discount nor the scale of the rewards, which no file records.
    """
    spec = replace(spec, max_steps=min(spec.max_steps, _MOST_STEPS))
    try:
        episodes = run_episodes(load_policy(spec), spec, seeds)
    except EpisodeError:
        return 1.0
    table = np.concatenate(
        [
            np.column_stack([one.rewards[:-1], one.signals["value"][:-1], one.signals["value"][1:]])
            for one in episodes
            if one.rewards is not None
        ]
    ).astype(float)
    if len(table) < 50 or not np.isfinite(table).all() or table[:, 0].std() < 1e-6:
        return 1.0
    rewards, values = np.split(table - table.mean(axis=0), [1], axis=1)
    return float((rewards - values @ np.linalg.lstsq(values, rewards, rcond=None)[0]).var() / rewards.var())


def fits_clearly_better(first: float, second: float) -> bool:
    return first < min(_FITS, _CLEARLY_BETTER * second)
