"""How a checkpoint is to be run, worked out from its files without loading its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rollscope.errors import UsageError
from rollscope.formats.items import Item
from rollscope.policies.reading import Reading
from rollscope.specs import ActionMode, EnvSpec, PolicySpec

StatisticsState = Literal["unused", "matched", "borrowed", "missing", "unknown"]
AUTOMATIC = "auto"
READING_PARTS = (
    "activation", "squash", "action_scale", "outputs", "norm_order", "pixels", "obs_clip", "obs_epsilon",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the user asked for in place of what the run's files say."""

    env: str | None = None
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    statistics: str | None = None
    """The path of other normalisation statistics, or `none`."""
    network: str | None = None
    """`module:Class` for a bare state dict, from a module given with `--import`."""
    reading: str | None = None
    """For bare weights: the name of a `Reading`, which is remembered, or `auto` to forget it."""
    activation: str | None = None
    """This and the rest are single parts of a `Reading`."""
    squash: str | None = None
    action_scale: str | float | None = None
    outputs: str | None = None
    norm_order: str | None = None
    pixels: str | None = None
    obs_clip: float | None = None
    obs_epsilon: float | None = None

    @property
    def describes_weights(self) -> bool:
        """Whether it says anything that only bare weights need."""
        return self.network is not None or self.chosen_parts() != Reading()

    def chosen_parts(self) -> Reading:
        """Raises `UsageError` for a value that is no part of a reading."""
        named = Reading() if self.reading in (None, AUTOMATIC) else Reading.parse(str(self.reading))
        return named.updated(Reading(**{part: getattr(self, part) for part in READING_PARTS}))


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
