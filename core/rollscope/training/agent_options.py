"""The Stable-Baselines3 algorithms and their settings. Importing this needs no torch."""

# ruff: noqa: RUF009  `option` gives a dataclass field.
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rollscope.errors import UsageError
from rollscope.learning.protocol import ModelConfig
from rollscope.options import REQUIRED, option
from rollscope.rewards.options import Estimator, Normalisation, RewardSpec, Shaping, Transform

Actions = Literal["any", "continuous", "discrete"]


class Algorithm(NamedTuple):
    class_name: str
    n_envs: int
    actions: Actions


# Named as in RL Zoo, whose layout the run folders have.
ALGORITHMS = {
    "ppo": Algorithm("PPO", 4, "any"),
    "sac": Algorithm("SAC", 1, "continuous"),
    "dqn": Algorithm("DQN", 1, "discrete"),
    "a2c": Algorithm("A2C", 4, "any"),
    "ars": Algorithm("ARS", 1, "any"),
    "crossq": Algorithm("CrossQ", 1, "continuous"),
    "ddpg": Algorithm("DDPG", 1, "continuous"),
    "ppo_lstm": Algorithm("RecurrentPPO", 4, "any"),
    "ppo_mask": Algorithm("MaskablePPO", 4, "discrete"),
    "qrdqn": Algorithm("QRDQN", 1, "discrete"),
    "td3": Algorithm("TD3", 1, "continuous"),
    "tqc": Algorithm("TQC", 1, "continuous"),
    "trpo": Algorithm("TRPO", 4, "any"),
}


def _of_reward(default: Any, summary: str, **about: Any) -> Any:
    return option(default, summary, when=lambda values: bool(values.get("reward")), **about)


@dataclass(frozen=True, kw_only=True)
class AgentConfig(ModelConfig):
    env: str = option(REQUIRED, "a Gymnasium id", basic=True)
    steps: int = option(100_000, "env steps", low=1, basic=True)
    checkpoints: int = option(10, "models to keep and evaluate, evenly spaced, with the final one", low=1)
    evaluation_episodes: int = option(10, "episodes at each checkpoint", low=1, high=1000)
    n_envs: int | None = option(
        None, "envs side by side", low=1, high=1024, label="Parallel envs", usual="4 if on-policy, else 1"
    )
    normalize: bool = option(False, "normalise observations and returns", label="Normalise")

    reward: str | None = option(
        None,
        "a learned reward to train on: a fitted one, a .params net, an ensemble folder, or MODULE:FUNCTION "
        "with --import. The logs keep the true return",
        usual="the env's own",
        basic=True,
        opens="reward",
    )
    reward_normalise: Normalisation = _of_reward(
        "scale",
        "divide by the running standard deviation; standardise also subtracts the mean, which changes the "
        "best policy where episodes can end early",
        label="Reward normalisation",
    )
    reward_clip: float = _of_reward(10.0, "clip the reward to ± this; 0 for none")
    control_cost: float = _of_reward(0.0, "subtract this × |action|² from the reward")
    transform: Transform = _of_reward("raw", "of each step's reward", label="Reward transform")
    estimator: Estimator = _of_reward("mean", "the reward that stands for a posterior")
    dropout: bool = _of_reward(False, "declare a published net to be a dropout net", label="Dropout net")
    chain: str | None = _of_reward(None, "an MCMC chain over the reward net's features", opens="file")
    burn_in: int | None = option(
        None, "rows of that chain to discard", usual="5000", when=lambda values: bool(values.get("chain"))
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        opened_plainly = RewardSpec(source="", env=self.env) == self._reward_spec("")
        if not self.reward and not (self.shaping == Shaping() and opened_plainly):
            raise UsageError("These options shape a learned reward, and none was given. Add --reward PATH.")

    @property
    def shaping(self) -> Shaping:
        clip = self.reward_clip or None
        return Shaping(normalise=self.reward_normalise, clip=clip, control_cost=self.control_cost)

    @property
    def reward_spec(self) -> RewardSpec | None:
        return self._reward_spec(self.reward) if self.reward else None

    def _reward_spec(self, source: str) -> RewardSpec:
        names = ("transform", "dropout", "chain", "burn_in", "estimator", "env")
        return RewardSpec(source=source, **{name: getattr(self, name) for name in names})
