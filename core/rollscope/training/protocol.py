"""What a training method is. Importing this, or a method's description, needs no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from rollscope.errors import RollscopeError
from rollscope.progress import Progress, no_progress
from rollscope.rewards.experience import EpisodeSet
from rollscope.training.settings import TrainingConfig

Family = Literal["agent", "hierarchy", "imitation", "team"]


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


@dataclass(frozen=True, kw_only=True)
class Run:
    """One seed of one variant."""

    method: str
    seed: int = 0
    variant: Variant = field(default_factory=Variant)
    demonstrations: Sequence[EpisodeSet] = ()
    """The rollouts among a config's `demos`, already played."""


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

    def envs(self) -> Sequence[str]:
        """What the form offers as `env`, the best first choice first."""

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
    score: str = "mean_return"
    """The metric that says how well the run is doing."""
    resumes: Literal["exactly", "approximately"] = "approximately"
    aliases: tuple[str, ...] = ()
    shared_name: tuple[str, Callable[[str], bool]] | None = None
    """Another method's name, and a test for the envs on which that name means this method."""
