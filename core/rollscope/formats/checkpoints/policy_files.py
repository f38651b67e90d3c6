"""Clones and AIRL policies trained here: a safetensors file whose header also holds a JSON description."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rollscope.episode import Array
from rollscope.formats.described_tensors import is_described, open_described, write_described
from rollscope.policies.layers import Network
from rollscope.records import from_json
from rollscope.specs import EnvSpec

OWN = "rollscope-policy"
"""The format of their items, and the kind of their policies."""
VERSION = 1
FILE_NAMES = {"bc": "clone.policy", "airl": "airl.policy"}
METHOD_NAMES = {"bc": "BC", "airl": "AIRL"}
_KEY = "rollscope_policy"


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """The demonstrations that a policy learned from."""

    sources: list[str]
    """Their names."""
    content: str
    """A hash of their episodes."""
    episodes: int
    steps: int
    returns: list[float] = field(default_factory=list)
    """Of up to 200 evenly spaced episodes, where they are known."""
    policy: str | None = None
    """The checkpoint that played them, where it is known."""


@dataclass(frozen=True, kw_only=True)
class PolicyRecord:
    method: str
    env: EnvSpec
    seed: int
    step: int
    """Gradient steps for a clone, env steps for AIRL."""
    finished: bool = True
    network: Network | None = None
    """None for a BabyAI clone, whose network is `MissionNet`."""
    vocabulary: list[str] = field(default_factory=list)
    missions: list[str] = field(default_factory=list)
    """Some of those that it was shown, to draw wrong ones from."""
    teacher: Teacher
    options: dict[str, Any]
    history: dict[str, list[list[float]]]
    """For each metric, its [step, value] points."""
    notes: list[str] = field(default_factory=list)


def write_policy(path: Path, record: PolicyRecord, weights: Mapping[str, Array]) -> None:
    write_described(path, _KEY, {"version": VERSION, "record": asdict(record)}, weights)


def is_policy_file(path: Path) -> bool:
    return is_described(path, _KEY)


def read_policy_record(path: Path) -> PolicyRecord:
    """Reads the header only."""
    with open_described(path, _KEY, VERSION, kind="policy", remake="train") as (description, _):
        return _record(description["record"])


def _record(content: dict[str, Any]) -> PolicyRecord:
    parts = {
        "env": from_json(EnvSpec, content["env"]),
        "network": content["network"] and from_json(Network, content["network"]),
        "teacher": Teacher(**content["teacher"]),
    }
    record = PolicyRecord(**{**content, **parts})
    is_named = record.method in METHOD_NAMES and isinstance(record.env.id, str)
    if not (is_named and all(type(n) is int and 0 <= n < 2**63 for n in (record.seed, record.step))):
        raise ValueError("its method, env, seed or step is not valid")
    return record
