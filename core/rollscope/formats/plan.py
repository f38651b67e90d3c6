"""How a checkpoint is to be run, worked out from its files without loading its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rollscope.errors import UsageError
from rollscope.formats.items import Item
from rollscope.rollout_options import Overrides
from rollscope.specs import ActionMode, EnvSpec, PolicySpec

StatisticsState = Literal["unused", "matched", "borrowed", "missing", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Fact:
    """One line of a checkpoint's detail view."""

    section: Literal["Network", "Spaces", "Env", "Hyperparameters"]
    name: str
    value: str
    source: str
    """A file name, or the grounds for a guess."""
    guessed: bool = False


@dataclass(frozen=True, kw_only=True)
class LoggedMeans:
    """How a checkpoint's score was taken from a log that holds only means."""

    unit: str
    chosen: Literal["nearest", "best", "last"]
    curve: tuple[tuple[int | float, ...], ...] = ()
    """Steps and means from all along the log, where nothing places the checkpoint in it."""


@dataclass(frozen=True, kw_only=True)
class Alternative:
    """Another plausible way to run the checkpoint, to try when its score differs from its log."""

    label: str
    overrides: Overrides
    trial_score: float | None = None
    """Its mean return on seeds that are never reported."""


class QuestionError(UsageError):
    """The files do not settle how to run a checkpoint. The flags that do follow the message's first line."""

    def __init__(self, message: str, answers: Sequence[Alternative] = ()) -> None:
        super().__init__(message)
        self.answers = tuple(answers)


@dataclass(frozen=True, kw_only=True)
class AgentPlan:
    item: Item
    policy: PolicySpec
    env: EnvSpec
    notes: tuple[str, ...] = ()
    """Every assumption made, one sentence each. They travel with the results."""
    default_mode: ActionMode = "greedy"
    statistics: StatisticsState = "unused"
    """`unknown` is for formats that do not say whether observations were normalised."""
    alternatives: tuple[Alternative, ...] = ()
    gamma: float | None = None
    reward_scale: float = 1.0
    """The critic learned from clip(reward * reward_scale, ±reward_clip), or the reward's sign."""
    reward_clip: float | Literal["sign"] | None = None
    value_caveat: str | None = None
    """Why the value estimate is not a plain discounted return: an entropy bonus, lives as episodes."""
    saved_after_training: bool = False
    """So it has had one update more than any evaluation during training saw."""
