"""What a training method is, and the settings that methods share. Importing this needs no torch."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from rollscope.errors import RollscopeError, UsageError
from rollscope.options import Options, option
from rollscope.progress import Progress, no_progress

if TYPE_CHECKING:
    from rollscope.learning.episode_sets import EpisodeSet
# These belong to the run, or would write outside its folder.
_NOT_HYPERPARAMETERS = ("device", "seed", "env", "tensorboard_log", "_init_setup_model")
Family = Literal["agent", "hierarchy", "imitation", "team"]


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Options):
    """The base of every config. Each has an `env` and `steps`; the seed and the folder are the run's."""

    device: str = option("cpu", "where the networks learn: cpu, cuda or cuda:N")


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


class DivergedError(RollscopeError):
    """A loss or a weight is no longer finite. Nothing is saved after it, so the last checkpoint is good."""

    def __init__(self, what: str, step: int) -> None:
        super().__init__(what, step)

    def __str__(self) -> str:
        what, step = self.args
        return (
            f"{what} stopped being finite at step {step:,}, so training diverged. The last good checkpoint "
            "is kept. Lower the learning rate, and check the env for NaN."
        )


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One point of a grid of hyperparameters. With no grid there is one, with no values."""

    number: int = 1
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Named after its values, as in `gamma=0.9,n_steps=64`. With no grid, it is `.`."""
        parts = (f"{name.rpartition('.')[2]}={value}" for name, value in self.values.items())
        return Path(re.sub(r"[^\w=,.+-]+", "-", ",".join(parts)).strip("-.")[:120])


@dataclass(frozen=True, kw_only=True, eq=False)
class Demos:
    """What a config's `demos` come to, once the checkpoints among them have played."""

    rollouts: "Sequence[EpisodeSet]" = ()
    files: Sequence[Path] = ()
    demonstrator: str | None = None
    """The checkpoint, where one played them all."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One seed of one variant."""

    method: str
    seed: int = 0
    variant: Variant = field(default_factory=Variant)
    demos: Demos = field(default_factory=Demos)

    def zoo_folder(self, env: str) -> Path:
        """`<method>/<env>_<seed>`, as in RL Zoo, within the variant's folder."""
        return self.variant.folder / self.method / f"{env.replace('/', '-')}_{self.seed}"


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    folder: Path
    """Relative to the output folder. Runs of different seeds and variants must differ in it."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """For each setting that names files, a hash of their content, which then stands for the path."""


class Trainer(Protocol):
    """A module with these functions. They run in workers, so it may import torch.

    Its caller has already checked the device, refused a folder that holds anything but this run, and kept a
    finished one. Text in a config may come from a browser: only `user_code.resolve` may turn it into code.
    """

    def plan(self, config: Any, run: Run, /) -> RunPlan:
        """Refuse whatever can be refused before training, with the fix. Writes nothing."""

    def train(self, config: Any, run: Run, folder: Path, progress: Progress = no_progress, /) -> None:
        """Train to the end, carrying on from the state saved in `folder` if there is one.

        A cancelled run is killed, so save atomically and at intervals. Report env steps to `progress`, and
        the return under the name that `Method.score` gives. What is printed goes to the run's log.

        Raises:
            DivergedError: on a loss that is not finite.
        """


@dataclass(frozen=True, kw_only=True)
class Method:
    name: str
    """In lower case. It is matched in any case, with or without `-` and `_`."""
    title: str
    summary: str
    family: Family
    config: type[TrainingConfig]
    trainer: Callable[[], Trainer]
    """Imports the `Trainer`, and is called only in workers."""
    envs: Callable[[], Sequence[str]] = tuple
    """What the form offers as `env`, the best first choice first. It is called in a worker."""
    score: str = "mean_return"
    """The metric that says how well the run is doing."""
    resumes: Literal["exactly", "approximately"] = "approximately"
    aliases: tuple[str, ...] = ()
    shared_name: tuple[str, Callable[[str], bool]] | None = None
    """Another method's name, and a test for the envs on which that name means this method."""
