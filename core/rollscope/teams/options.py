"""What a team's training run is. Names and defaults are those of the TeamReg and CoachReg code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from rollscope.errors import RollscopeError, UsageError
from rollscope.learning.options import TrainingConfig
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


def _takes(option: str) -> Callable[[Mapping[str, Any]], bool]:
    def test(values: Mapping[str, Any]) -> bool:
        from rollscope.envs.teams.catalog import task_options

        try:
            options = task_options(str(values.get("env")))
        except RollscopeError:
            return False
        return options is not None and option in {one.name for one in fields(options)}

    return test


def _option(name: str, summary: str, usual: str, label: str, **about: Any) -> Any:
    return option(None, summary, usual=usual, label=label, when=_takes(name), **about)


@dataclass(frozen=True, kw_only=True)
class TeamConfig(TrainingConfig):
    env: str = option(REQUIRED, "a team task, such as spread, or a PettingZoo module", basic=True)
    steps: int = option(1_500_000, "env steps, over all worlds: 15,000 episodes of 100", low=1, basic=True)

    use_dense_rewards: bool | None = _option(
        "use_dense_rewards", "add a reward for nearness to the goal", "off", "Dense rewards", basic=True
    )
    use_discrete_action: bool | None = _option(
        "use_discrete_action", "stay, or push along one axis", "off", "Discrete actions"
    )
    use_max_speed: bool | None = _option("use_max_speed", "always push at full force", "off", "Full force")
    episode_length: int | None = _option(
        "episode_length", "steps in an episode", "100", "Episode length", low=1
    )
    n_agents: int | None = _option("n_agents", "spread, gather, intersection: agents", "3", "Agents", low=1)
    shuffle_landmarks: bool | None = _option(
        "shuffle_landmarks",
        "spread: each agent sees the landmarks in its own order",
        "off",
        "Shuffled landmarks",
    )
    color_objects: bool | None = _option(
        "color_objects", "spread: colour each object", "off", "Coloured objects"
    )
    small_agents: bool | None = _option(
        "small_agents", "spread: halve the agents' radius", "off", "Small agents"
    )
    line_length: float | None = _option(
        "line_length", "bounce, compromise: the spring's length", "0.5 or 0.3", "Spring length"
    )
    show_all_landmarks: bool | None = _option(
        "show_all_landmarks", "compromise: each sees the other's landmark", "on", "Both landmarks seen"
    )
    n_preds: int | None = _option("n_preds", "chase: predators", "2", "Predators", low=1)
    n_preys: int | None = _option("n_preys", "chase: prey", "1", "Prey", low=1)
    prey_variance: float | None = _option(
        "prey_variance", "chase: noise in the prey's flight", "0", "Prey noise"
    )
    individual_reward: bool | None = _option(
        "individual_reward", "chase: pay only the predator that touches", "off", "Individual reward"
    )
    by_stander: bool | None = _option("by_stander", "intersection: agent 0 has no exit", "off", "Bystander")
    staged: bool | None = _option(
        "staged", "imitation: close one end of the demonstrator's channel", "off", "Staged"
    )
    set_trap: bool | None = _option("set_trap", "imitation: the imitator cannot turn back", "on", "Trap")
    representation: str | None = _option(
        "representation", "football: simple115, simple37 or extracted", "simple37", "Representation"
    )
    dump_freq: int | None = _option("dump_freq", "football: dump every Nth episode", "never", "Dump every")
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


TASK_OPTIONS = tuple(one.name for one in declared(TeamConfig) if one.when)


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
