"""What a team's training run is. Names and defaults are those of the TeamReg and CoachReg code."""

from collections.abc import Mapping
from dataclasses import dataclass, make_dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rollscope.envs.teams.options import OPTIONS, ParticleOptions, option_names, own_task, tasks_taking
from rollscope.errors import UsageError
from rollscope.learning.protocol import TrainingConfig
from rollscope.options import REQUIRED, declared, option


class Algorithm(NamedTuple):
    """How one differs from MADDPG."""

    name: str
    centralised: bool = True
    """Each critic reads every agent's observation and action, not only its own."""
    shared: bool = False
    """One actor and one critic serve all agents."""


ALGORITHMS = {
    "independent-ddpg": Algorithm("DDPG", centralised=False),
    "maddpg": Algorithm("MADDPG"),
    "sharedmaddpg": Algorithm("SharedMADDPG", shared=True),
    "teammaddpg": Algorithm("TeamMADDPG"),
    "coachmaddpg": Algorithm("CoachMADDPG"),
}


def _task_field(name: str) -> tuple[str, Any, Any]:
    """A task's option as a setting of training. Left at None, the task's own default holds."""
    tasks = tasks_taking(name)
    variants = [one for task in tasks for one in declared(OPTIONS[task]) if one.name == name]
    first = variants[0]
    setting = option(
        None,
        first.summary if name in option_names(ParticleOptions) else f"{', '.join(tasks)}: {first.summary}",
        low=min(one.low for one in variants),
        high=max(one.high for one in variants),
        usual=" or ".join(dict.fromkeys(one.default_text for one in variants)),
        label=first.label,
        basic=first.basic,
        when=lambda values: own_task(str(values.get("env"))) in tasks,
    )
    return name, first.annotation | None, setting


@dataclass(frozen=True, kw_only=True)
class _Basics(TrainingConfig):
    env: str = option(REQUIRED, "a team task, such as spread, or a PettingZoo module", basic=True)
    steps: int = option(1_500_000, "env steps, over all worlds: 15,000 episodes of 100", low=1, basic=True)


TASK_OPTIONS = tuple(dict.fromkeys(name for kind in OPTIONS.values() for name in option_names(kind)))
if TYPE_CHECKING:
    _TaskConfig = _Basics
else:
    _fields = map(_task_field, TASK_OPTIONS)
    _TaskConfig = make_dataclass("_TaskConfig", _fields, bases=(_Basics,), frozen=True, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class TeamConfig(_TaskConfig):
    env_kwargs: Mapping[str, Any] = option({}, "keyword arguments of a PettingZoo env", label="Env arguments")

    lr: float = option(3.4e-4, "the actors' learning rate", label="Learning rate", basic=True)
    lr_critic_coef: float = option(
        29.0, "the critics' learning rate, as a multiple", label="Critic rate factor"
    )
    gamma: float = option(0.95, "the discount", high=1, label="Discount")
    n_step: int = option(
        1, "rewards summed before a critic's target bootstraps", low=1, high=1000, label="Steps per target"
    )
    tau: float = option(0.0037, "how far target networks move at each update", high=1, label="Target rate")
    hidden_dim: int = option(128, "units in each of the two hidden layers", low=2, high=8192, label="Width")
    batch_size: int = option(1024, "transitions in each update", low=1, high=2**20)
    steps_per_update: int = option(100, "env steps for each update", low=1)
    buffer_length: int = option(1_000_000, "transitions that the replay buffer keeps", low=1)
    warmup: int = option(10, "batches to collect before the first update", low=1, label="Warm-up batches")
    grad_clip_value: float = option(
        0.5, "each network's largest gradient norm", low=1e-9, label="Gradient clip"
    )
    output_penalty: float = option(0.0, "a cost on actors' squared outputs, against saturating tanh")
    n_worlds: int = option(10, "worlds that play at once", low=1, high=4096, label="Parallel worlds")

    init_noise_scale: float = option(1.6, "the first scale of the action noise", label="First noise scale")
    final_noise_scale: float = option(0.0, "its last scale", label="Last noise scale")
    begin_exploration_decay: float = option(
        0.5, "the share of the run after which the noise falls", high=1, label="Noise falls from"
    )

    episodes_per_save: int = option(100, "episodes between saves, each of which is evaluated", low=1)
    n_evaluation_episodes: int = option(
        10, "episodes in each evaluation", low=1, high=10_000, label="Evaluation episodes"
    )
    evaluation_seed: int = option(42, "the seed of the first evaluation episode", high=2**30)
    save_incrementals: bool = option(False, "keep every saved model", label="Keep every model")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_length < self.batch_size * self.warmup:
            raise UsageError(
                f"buffer_length is {self.buffer_length:,}, but learning waits for {self.warmup} batches of "
                f"{self.batch_size:,}. Raise buffer_length, or lower warmup or batch_size."
            )

    @property
    def options(self) -> dict[str, Any]:
        """The task's options that were given."""
        values = {name: getattr(self, name) for name in TASK_OPTIONS}
        return {**self.env_kwargs, **{name: value for name, value in values.items() if value is not None}}

    def updates_by(self, steps: int) -> int:
        """How many updates are due after this many steps, the first as the warm-up ends."""
        return max(0, (steps - self.batch_size * self.warmup) // self.steps_per_update + 1)

    def noise_scale(self, steps: int) -> float:
        """Constant at first, then linear to its final value at the end of the run."""
        start = self.begin_exploration_decay * self.steps
        if steps <= start:
            return self.init_noise_scale
        fallen = 1.0 if steps >= self.steps else (steps - start) / (self.steps - start)
        return self.init_noise_scale + fallen * (self.final_noise_scale - self.init_noise_scale)


@dataclass(frozen=True, kw_only=True)
class SharedConfig(TeamConfig):
    agent_ids: bool = option(
        False, "tell the shared networks which agent they serve, so that agents can take roles", basic=True
    )


@dataclass(frozen=True, kw_only=True)
class TeamRegConfig(TeamConfig):
    lambdat_1: float = option(0.01, "the weight of predicting teammates", label="λ1, predicting", basic=True)
    lambdat_2: float = option(
        0.01, "the weight of being predictable", label="λ2, being predictable", basic=True
    )


@dataclass(frozen=True, kw_only=True)
class CoachRegConfig(TeamConfig):
    lambdac_1: float = option(
        0.65, "how hard agents match the coach's mask", label="λ1, agents match", basic=True
    )
    lambdac_2: float = option(
        0.5, "how hard agents learn to act under the coach's mask", label="λ2, coached value", basic=True
    )
    lambdac_3: float = option(
        1.3, "how hard the coach matches the agents", label="λ3, coach matches", basic=True
    )
    n_masks: int = option(4, "the masks to choose among", low=2, high=1024, label="Masks")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden_dim % self.n_masks:
            raise UsageError(
                f"{self.n_masks} masks cannot be tiled over {self.hidden_dim} units. "
                "Make hidden_dim a multiple of n_masks."
            )
