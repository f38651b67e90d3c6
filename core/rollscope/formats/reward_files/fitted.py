"""Rewards fitted here: one safetensors file whose header also holds a JSON description."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rollscope.episode import Array
from rollscope.formats.described_tensors import is_described, open_described, write_described

VERSION = 1
SUFFIX = ".reward"
METHOD_NAMES = {
    "trex": "T-REX",
    "drex": "D-REX",
    "ensemble": "Ensemble",
    "dropout": "MC dropout",
    "brex": "Bayesian REX",
}
_KEY = "rollscope_reward"

Weights = Mapping[str, Array]


@dataclass(frozen=True, kw_only=True)
class FitRecord:
    """What a fitted reward reads, and how it came about."""

    method: str
    env: str | None
    observation_shape: list[int]
    action_size: int = 0
    """How many inputs after the observation hold the action; 0 for a reward of the state alone."""
    one_hot_actions: bool = False
    masked_rows: list[list[int]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The name of each source, by its rollout id or its file's name."""
    demonstrations: list[str] = field(default_factory=list)
    """A fingerprint of each episode that it learned from."""
    origins: list[str] = field(default_factory=list)
    """The origin of each of those that was rolled out."""
    best_demonstration: float | None = None
    """The highest true return among the demonstrations, where known."""
    history: dict[str, list[float]] = field(default_factory=dict)
    """`update`, `loss` and `held_out_accuracy` at each check."""
    held_out_accuracy: float | None = None
    returns_by_noise: dict[str, list[float]] = field(default_factory=dict)
    """D-REX: true returns under `demos`, `no-op` and each ε. They played no part in the fit."""
    diagnostics: dict[str, float] = field(default_factory=dict)
    """Bayesian REX: `chains`, `acceptance_rate`, `r_hat` and `effective_samples`."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class FittedReward:
    record: FitRecord
    members: tuple[Weights, ...]
    """One network, or several for an ensemble."""
    posterior: Weights = field(default_factory=dict)
    """Bayesian REX: `samples` [n, E], their `log_likelihoods` [n], and `best` [E]."""


def is_fitted_reward(path: Path) -> bool:
    return is_described(path, _KEY)


def write_fitted(path: Path, reward: FittedReward) -> None:
    groups = [*enumerate(reward.members), ("posterior", reward.posterior)]
    tensors = {f"{group}/{name}": array for group, weights in groups for name, array in weights.items()}
    description = {"version": VERSION, "members": len(reward.members), "record": asdict(reward.record)}
    write_described(path, _KEY, description, tensors)


def read_fitted(path: Path, *, with_tensors: bool = True) -> FittedReward:
    groups: dict[str, dict[str, Array]] = {}
    with open_described(path, _KEY, VERSION, kind="reward", remake="fit") as (description, file):
        record = FitRecord(**description["record"])
        for key in file.keys() if with_tensors else ():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key)
        members = tuple(groups[str(index)] for index in range(description["members"] * with_tensors))
    return FittedReward(record=record, members=members, posterior=groups.get("posterior", {}))
