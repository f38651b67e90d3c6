"""The settings that training methods share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rollscope.errors import UsageError
from rollscope.options import Options, option

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Options):
    """The base of every config. Each has an `env` and `steps`; the seed and the folder are the run's."""

    device: str = option("cpu", "where the networks learn: cpu, cuda or cuda:N")


# These belong to the run, or would write outside its folder.
_NOT_HYPERPARAMETERS = ("device", "seed", "env", "tensorboard_log", "_init_setup_model")


@dataclass(frozen=True, kw_only=True)
class ModelConfig(TrainingConfig):
    """For any method that builds a Stable-Baselines3 model."""

    learning_rate: float | None = option(None, "the optimiser's step size", usual="the algorithm's")
    gamma: float | None = option(None, "the discount", high=1, label="Discount γ", usual="the algorithm's")
    hyperparameters: Mapping[str, Any] = option(
        {}, """other arguments of the Stable-Baselines3 class, as in {"batch_size": 128}"""
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.hyperparameters:
            if name in _NOT_HYPERPARAMETERS:
                raise UsageError(f"'{name}' is set by Rollscope. Take it out of the hyperparameters.")
            if name in ("learning_rate", "gamma") and getattr(self, name) is not None:
                raise UsageError(f"{name} is given twice. Take it out of the hyperparameters.")

    @property
    def model_arguments(self) -> dict[str, Any]:
        own = {"learning_rate": self.learning_rate, "gamma": self.gamma}
        return {**self.hyperparameters, **{name: value for name, value in own.items() if value is not None}}


def single_agent_envs(first: str = "CartPole-v1") -> list[str]:
    """What a form offers as `env`. It imports Gymnasium, so call it in a worker."""
    from rollscope.envs.catalog import known_env_ids
    from rollscope.envs.teams.catalog import is_team_env

    return [first, *(env for env in known_env_ids() if env != first and not is_team_env(env))]
