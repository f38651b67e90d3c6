"""The settings of cloning and of AIRL. A field that is None takes the default for what is observed."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

from rollscope.errors import UsageError

Sight = Literal["vectors", "frames", "missions"]
_MOST = 10**9


def _setting(default: Any, summary: str, kind: type, low: float = 0, high: float = _MOST) -> Any:
    """The command line's flags and the checks are both made from these."""
    return field(default=default, metadata={"summary": summary, "kind": kind, "range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class _Options:
    DEFAULTS: ClassVar[dict[Sight, dict[str, Any]]]

    validation_share: float = _setting(0.1, "the share of episodes that is held out", float, 0.001, 0.9)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, kind = getattr(self, setting.name), setting.metadata["kind"]
            low, high = setting.metadata["range"]
            if value is None and setting.default is None:
                continue
            is_number = isinstance(value, Real if kind is float else Integral)
            if not (is_number and math.isfinite(value) and low <= value <= high):
                wanted = f"a {'whole ' * (kind is int)}number from {low:,} to {high:,}"
                raise UsageError(
                    f"{setting.name} is {value}. Give {'True or False' if kind is bool else wanted}."
                )
            # NumPy's numbers cannot be written as JSON.
            object.__setattr__(self, setting.name, kind(value))

    @classmethod
    def named(cls, **settings: Any) -> Self:
        known = [setting.name for setting in fields(cls)]
        if unknown := sorted(set(settings) - set(known)):
            raise UsageError(f"There is no option '{unknown[0]}'. The options are {', '.join(known)}.")
        return cls(**settings)

    def settled(self, sight: Sight) -> Self:
        defaults = self.DEFAULTS[sight]
        return replace(self, **{name: defaults[name] for name in defaults if getattr(self, name) is None})


@dataclass(frozen=True, kw_only=True)
class CloneOptions(_Options):
    DEFAULTS: ClassVar[dict[Sight, dict[str, Any]]] = {
        "vectors": {"steps": 5000, "batch_size": 128, "learning_rate": 1e-3},
        "frames": {"steps": 5000, "batch_size": 32, "learning_rate": 2.5e-4},
        "missions": {"steps": 2500, "batch_size": 64, "learning_rate": 3e-3},
    }

    steps: int = _setting(None, "gradient steps", int, 1)
    batch_size: int = _setting(None, "env steps in each; on BabyAI, whole episodes", int, 1, 2**16)
    learning_rate: float = _setting(None, "Adam's; on BabyAI, the peak of one cycle", float, 1e-9, 1)
    width: int = _setting(128, "units in each of the two hidden layers, on vectors", int, 1, 4096)


@dataclass(frozen=True, kw_only=True)
class AirlOptions(_Options):
    # Those for frames are atari-irl's.
    DEFAULTS: ClassVar[dict[Sight, dict[str, Any]]] = {
        "frames": {
            "steps": 512_000,
            "max_steps": 27_000,
            "discriminator_steps": 100,
            "learning_rate": 3e-4,
            "epochs": 4,
            "gamma": 0.99,
            "entropy_bonus": 0.01,
        },
        "vectors": {
            "steps": 204_800,
            "max_steps": 10_000,
            "discriminator_steps": 30,
            "learning_rate": 1e-3,
            "epochs": 10,
            "gamma": 0.95,
            "entropy_bonus": 0.0,
        },
    }

    steps: int = _setting(None, "env steps, rounded up to whole iterations", int, 1)
    n_envs: int = _setting(8, "envs side by side", int, 1, 1024)
    n_steps: int = _setting(128, "steps of each env in one iteration", int, 2, 2**16)
    max_steps: int = _setting(None, "cut the learner's episodes here", int, 1)
    state_only: bool = _setting(False, "learn g(s) in place of g(s, a)", bool, 0, 1)
    score_discrim: bool = _setting(True, "pay the policy logit D; if off, pay it g", bool, 0, 1)
    gamma: float = _setting(None, "the discount, of PPO and of the shaping term alike", float, 0, 1)

    discriminator_steps: int = _setting(None, "gradient steps in each iteration", int, 1)
    discriminator_batch_size: int = _setting(
        256, "policy steps in each, and as many of the expert's", int, 1, 2**16
    )
    discriminator_learning_rate: float = _setting(1e-3, "Adam's", float, 1e-9, 1)
    width: int = _setting(64, "units in each hidden layer of every MLP", int, 1, 4096)

    learning_rate: float = _setting(None, "PPO's; it falls to zero over the run", float, 1e-9, 1)
    epochs: int = _setting(None, "PPO's passes over each batch", int, 1, 1000)
    minibatches: int = _setting(4, "in each pass", int, 1, 1024)
    clip_range: float = _setting(0.2, "PPO's", float, 1e-6, 10)
    gae_lambda: float = _setting(0.95, "PPO's", float, 0, 1)
    entropy_bonus: float = _setting(None, "PPO's", float, 0, 100)

    mlp: bool = _setting(False, "on frames, make g and h MLPs in place of CNNs", bool, 0, 1)
    vae_steps: int = _setting(0, "on frames, fit a VAE for this many steps and give g and h its codes", int)
    newest_frame: bool = _setting(False, "on frames, show g and h only the newest of the four", bool, 0, 1)
    score_only: bool = _setting(False, "on frames, show g and h only the rows of the score", bool, 0, 1)

    checks: int = _setting(20, "how often the true return is measured and the run is saved", int, 1, 10_000)
    check_episodes: int = _setting(8, "episodes at each check", int, 1, 10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_envs * self.n_steps < 2 * self.minibatches:
            raise UsageError(
                f"{self.n_envs * self.n_steps} steps an iteration cannot fill {self.minibatches} "
                "minibatches. Raise n_steps, or lower minibatches."
            )
