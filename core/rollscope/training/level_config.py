"""What to train for a hierarchy. No torch here, so that pages and commands can check a request at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from rollscope.errors import UsageError

Method = Literal["low", "high", "flat", "dsac", "kl", "low-finetune"]
KlForm = Literal["regular", "backwards", "mean"]
METHODS: tuple[Method, ...] = get_args(Method)
PARTNERS: Mapping[Method, tuple[str, ...]] = {
    "high": ("low",),
    "dsac": ("expert",),
    "kl": ("low", "high"),
    "low-finetune": ("low", "high"),
}
DEFAULT_STEPS: Mapping[Method, int] = {
    "low": 500_000,
    "high": 100_000,
    "flat": 1_000_000,
    "dsac": 200_000,
    "kl": 50_000,
    "low-finetune": 200_000,
}


@dataclass(frozen=True, kw_only=True)
class LevelConfig:
    method: Method
    body: str
    task: str | None = None
    """For `high` and `flat`. `kl` and `low-finetune` take their high level's unless this is given."""
    seed: int = 0
    steps: int | None = None
    """Steps of the level that learns, so one step of a high level is up to `k` body steps."""
    algorithm: Literal["ppo", "sac"] | None = None
    """For `low`, `high` and `flat`. By default SAC for a high level, which `kl` needs, and otherwise PPO."""
    low: str | None = None
    """The frozen low level of `high` and `kl`, or the one that `low-finetune` starts from."""
    high: str | None = None
    """The high level that `kl` starts from, or the frozen one of `low-finetune`."""
    expert: str | None = None
    """The low level on a simpler body that `dsac` imitates."""
    k: int | None = None
    time_limit: int | None = None
    """Steps in a training episode, in place of the env's limit."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    """For the view that is trained on: `LowSettings`, `ExpertSettings` or the task's options."""
    hyperparameters: Mapping[str, Any] = field(default_factory=dict)
    """For the Stable-Baselines3 class, over the defaults. `n_envs` and `net_arch` are accepted too."""
    discrim_decay: bool = False
    """The bonus's weight falls from 0.5 to 0.1 over the run."""
    discrim_stop: float = 0.5
    """The share of the run after which the discriminator has stopped learning."""
    kl_type: KlForm = "regular"
    kl_coef: float = 5e-3
    kl_decay: bool = False
    kl_stop: float = 1.0
    """The share of the run after which the KL term is gone."""

    def __post_init__(self) -> None:
        choices = {"method": METHODS, "kl_type": get_args(KlForm), "algorithm": ("ppo", "sac", None)}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                listed = ", ".join(filter(None, allowed))
                raise UsageError(f"{name} is '{getattr(self, name)}', but must be one of: {listed}.")
        for name in ("steps", "k", "time_limit"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"{name} is {value}, but must be at least 1.")
        for name in ("discrim_stop", "kl_stop"):
            if not 0 < getattr(self, name) <= 1:
                raise UsageError(
                    f"{name} is {getattr(self, name)}, but must be a share of the run, in (0, 1]."
                )
        if not self.kl_coef >= 0:
            raise UsageError(f"kl_coef is {self.kl_coef}, but must be 0 or more.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"The seed is {self.seed}, but must be from 0 to {2**32 - 1}.")
        if self.method in ("high", "flat") and self.task is None:
            raise UsageError(f"'{self.method}' needs a task as well as a body, such as {self.body}-maze.")

    @property
    def total_steps(self) -> int:
        return self.steps or DEFAULT_STEPS[self.method]
