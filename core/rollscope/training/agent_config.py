"""What a single-agent training run is. Importing this needs no torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rollscope.errors import UsageError
from rollscope.rewards.shaping import Shaping
from rollscope.rewards.spec import RewardSpec


class Algorithm(NamedTuple):
    class_name: str
    n_envs: int


# Named as in RL Zoo, whose layout the run folders have.
ALGORITHMS = {
    "a2c": Algorithm("A2C", 4),
    "ars": Algorithm("ARS", 1),
    "crossq": Algorithm("CrossQ", 1),
    "ddpg": Algorithm("DDPG", 1),
    "dqn": Algorithm("DQN", 1),
    "ppo": Algorithm("PPO", 4),
    "ppo_lstm": Algorithm("RecurrentPPO", 4),
    "ppo_mask": Algorithm("MaskablePPO", 4),
    "qrdqn": Algorithm("QRDQN", 1),
    "sac": Algorithm("SAC", 1),
    "td3": Algorithm("TD3", 1),
    "tqc": Algorithm("TQC", 1),
    "trpo": Algorithm("TRPO", 4),
}


def algorithm_name(given: str) -> str:
    """`ppo_lstm` from `RecurrentPPO`, `qrdqn` from `QR-DQN`."""
    plain = re.sub("[-_]", "", given.lower())
    for name, algorithm in ALGORITHMS.items():
        if plain in (name.replace("_", ""), algorithm.class_name.lower()):
            return name
    raise UsageError(f"'{given}' is not a Stable-Baselines3 algorithm. Choose from {', '.join(ALGORITHMS)}.")


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    algorithm: str
    env: str
    seed: int = 0
    steps: int = 100_000
    checkpoints: int = 10
    """How many models are kept, evenly spaced, the final one included. Each is evaluated."""
    evaluation_episodes: int = 10
    n_envs: int | None = None
    """By default 4 for on-policy algorithms, otherwise 1."""
    normalize: bool = False
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    reward: RewardSpec | None = None
    """A learned reward to train on. Monitors and evaluations still record the true one."""
    shaping: Shaping = field(default_factory=Shaping)

    def __post_init__(self) -> None:
        object.__setattr__(self, "algorithm", algorithm_name(self.algorithm))
        for name in ("steps", "checkpoints", "evaluation_episodes", "n_envs"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"{name.replace('_', '-').capitalize()} must be at least 1, not {value}.")
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"A seed must lie between 0 and {2**31 - 1}, not {self.seed}.")

    @property
    def env_count(self) -> int:
        return self.n_envs or ALGORITHMS[self.algorithm].n_envs
