"""The options of cloning, AIRL and their trials. A setting of None takes the default for what is observed."""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, Self

from rollscope.errors import UsageError
from rollscope.learning.protocol import TrainingConfig
from rollscope.options import REQUIRED, Options, option
from rollscope.rollout_options import MOST_EPISODES, RolloutOptions

InputKind = Literal["vectors", "frames", "missions"]
PAGE_EPISODES = 50
"""Of a trial on the Demos page."""
_Defaults = dict[InputKind, dict[str, Any]]

_CLONE: _Defaults = {
    "vectors": {"steps": 5000, "batch_size": 128, "learning_rate": 1e-3},
    "frames": {"steps": 5000, "batch_size": 32, "learning_rate": 2.5e-4},
    "missions": {"steps": 2500, "batch_size": 64, "learning_rate": 3e-3},
}
# Those for frames are atari-irl's.
_AIRL: _Defaults = {
    "vectors": {
        "steps": 204_800,
        "max_steps": 10_000,
        "discriminator_steps": 30,
        "learning_rate": 1e-3,
        "epochs": 10,
        "gamma": 0.95,
        "entropy_bonus": 0.0,
    },
    "frames": {
        "steps": 512_000,
        "max_steps": 27_000,
        "discriminator_steps": 100,
        "learning_rate": 3e-4,
        "epochs": 4,
        "gamma": 0.99,
        "entropy_bonus": 0.01,
    },
}


def _by_input(defaults: _Defaults, name: str, summary: str, **about: Any) -> Any:
    usual = ", ".join(f"{values[name]:,} on {kind}" for kind, values in defaults.items())
    return option(None, summary, usual=usual, **about)


@dataclass(frozen=True, kw_only=True)
class ImitationOptions(TrainingConfig):
    DEFAULTS: ClassVar[_Defaults]

    demos: tuple[str, ...] = option(
        REQUIRED,
        "demonstration files or stores, rollout ids, or checkpoints to roll out",
        label="Demonstrations",
        basic=True,
        opens="demonstrations",
    )
    env: str | None = option(
        None, "needed where the demonstrations do not name theirs", usual="the demonstrations'", basic=True
    )
    demo_episodes: int = option(
        50, "episodes that each checkpoint among the demonstrations plays", low=1, label="Episodes to play"
    )
    max_steps: int | None = option(None, "cap every episode that is played", low=1, usual="the env's limit")
    validation_share: float = option(0.1, "the share of episodes that is held out", low=0.001, high=0.9)

    def settled(self, kind: InputKind) -> Self:
        defaults = self.DEFAULTS[kind]
        return replace(self, **{name: defaults[name] for name in defaults if getattr(self, name) is None})

    def recorded(self) -> dict[str, Any]:
        """For the policy's file, which describes its demonstrations and its env elsewhere."""
        elsewhere = ("demos", "env", "demo_episodes", "device")
        return {name: value for name, value in asdict(self).items() if name not in elsewhere}


@dataclass(frozen=True, kw_only=True)
class CloneOptions(ImitationOptions):
    DEFAULTS = _CLONE

    steps: int = _by_input(_CLONE, "steps", "gradient steps", low=1, basic=True)
    batch_size: int = _by_input(
        _CLONE, "batch_size", "env steps in each; on BabyAI, whole episodes", low=1, high=2**16
    )
    learning_rate: float = _by_input(
        _CLONE, "learning_rate", "Adam's; on BabyAI, the peak of one cycle", low=1e-9, high=1
    )
    width: int = option(128, "units in each of the two hidden layers, on vectors", low=1, high=4096)


@dataclass(frozen=True, kw_only=True)
class AirlOptions(ImitationOptions):
    DEFAULTS = _AIRL

    steps: int = _by_input(_AIRL, "steps", "env steps, rounded up to whole iterations", low=1, basic=True)
    n_envs: int = option(8, "envs side by side", low=1, high=1024, label="Parallel envs")
    n_steps: int = option(
        128, "steps of each env in one iteration", low=2, high=2**16, label="Steps in an iteration"
    )
    max_steps: int = _by_input(_AIRL, "max_steps", "cap every episode that is played", low=1)
    state_only: bool = option(False, "learn g(s) in place of g(s, a)", label="Reward of the state alone")
    score_discrim: bool = option(True, "pay the policy logit D; if off, pay it g", label="Pay logit D")
    gamma: float = _by_input(
        _AIRL, "gamma", "the discount, of PPO and of the shaping term alike", high=1, label="Discount γ"
    )

    discriminator_steps: int = _by_input(
        _AIRL, "discriminator_steps", "gradient steps in each iteration", low=1
    )
    discriminator_batch_size: int = option(
        256, "policy steps in each, and as many of the expert's", low=1, high=2**16
    )
    discriminator_learning_rate: float = option(1e-3, "Adam's", low=1e-9, high=1)
    width: int = option(64, "units in each hidden layer of every MLP", low=1, high=4096)

    learning_rate: float = _by_input(
        _AIRL, "learning_rate", "PPO's; it falls to zero over the run", low=1e-9, high=1
    )
    epochs: int = _by_input(_AIRL, "epochs", "PPO's passes over each batch", low=1, high=1000)
    minibatches: int = option(4, "in each pass", low=1, high=1024)
    clip_range: float = option(0.2, "PPO's", low=1e-6, high=10)
    gae_lambda: float = option(0.95, "PPO's", high=1, label="GAE λ")
    entropy_bonus: float = _by_input(_AIRL, "entropy_bonus", "PPO's", high=100)

    mlp: bool = option(False, "on frames, make g and h MLPs in place of CNNs", label="MLPs on frames")
    vae_steps: int = option(
        0, "on frames, fit a VAE for this many steps and give g and h its codes", label="VAE steps"
    )
    newest_frame: bool = option(False, "on frames, show g and h only the newest of the four")
    score_only: bool = option(False, "on frames, show g and h only the rows of the score")

    checks: int = option(20, "how often the true return is measured and the run is saved", low=1, high=10_000)
    check_episodes: int = option(8, "episodes at each check", low=1, high=10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_envs * self.n_steps < 2 * self.minibatches:
            raise UsageError(
                f"{self.n_envs * self.n_steps} steps an iteration cannot fill {self.minibatches} "
                "minibatches. Raise n_steps, or lower minibatches."
            )


@dataclass(frozen=True, kw_only=True)
class TrialOptions(Options):
    episodes: int = option(20, "episodes for each policy", low=1, high=MOST_EPISODES)
    seed: int = option(
        500_000, "of the first episode; far from 0, where the rollouts that it learned from start"
    )
    temperature: float | None = option(
        None,
        "actions are drawn in proportion to π^(1/T), and 0 is greedy",
        high=1000,
        metavar="T",
        usual="0, and 1 on Atari",
    )
    epsilon: float = option(0.0, "the learner's share of random actions", high=1, metavar="E")
    max_steps: int | None = option(None, "cap episodes here", low=1, usual="the env's own limit")
    demonstrator: str | None = option(
        None,
        "a checkpoint",
        metavar="POLICY",
        usual="the one that played the demonstrations, or on BabyAI the bot",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.for_every_policy()
        if self.temperature and self.temperature < 1e-3:
            raise UsageError(
                f"temperature is {self.temperature}. Give 0 for greedy actions, or 0.001 to 1000."
            )

    def for_every_policy(self) -> RolloutOptions:
        return RolloutOptions(episodes=self.episodes, seed=self.seed, max_steps=self.max_steps)
