"""What a known trainer's module in `trainers/` states about the bare weights that it saves."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from rollscope.formats.checkpoints.bare.saved_values import Values
from rollscope.policies.layers import Network, Shapes
from rollscope.policies.reading import ActionRange, Reading, Scaler

USUAL_EPSILON = 1e-8


class Odds(IntEnum):
    """How likely a reading is before any episode has run."""

    EXPECTED = 0
    COMMON = 1
    RARE = 2
    REMOTE = 3


Heads = Mapping[str, Odds]
"""Ways from the last layer to a continuous action, the likeliest first. Each is a `Reading`'s `squash` and
`action_scale`, as in `tanh bounds`."""


@dataclass(frozen=True, kw_only=True)
class ScalerRule:
    """How a trainer applies the means and variances that it saved."""

    epsilon_in_root: bool
    epsilon: float = USUAL_EPSILON
    clip: float
    """0 is no clipping."""


@dataclass(frozen=True, kw_only=True)
class SavedScaler:
    scaler: Scaler
    source: str
    epsilon: float = USUAL_EPSILON
    clips: tuple[float, ...] = (10.0, 5.0, 0.0)
    """The likeliest first; one alone where the trainer is known."""


@dataclass(frozen=True, kw_only=True)
class TrainerSettings:
    """What a config says. The parts of its `reading` are taken as certain, and never tried."""

    source: str = ""
    reading: Reading = field(default_factory=Reading)
    normalised: bool | None = None
    scaler: SavedScaler | None = None
    action_range: ActionRange | None = None


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """The `read_` functions are asked about every file, and give None for what is not their trainer's.
    They raise `ValueError`, with the reason, for what is theirs and cannot be run. The rest are defaults,
    which a trial tests, for files that `first_layer` matches."""

    name: str
    first_layer: str | None = None
    """A regular expression for the names of the policy's first weight and, after a space, of its spread."""
    activation: Callable[[Network, Shapes], str | None] = lambda *_: None
    common_activation: str | None = None
    """For a trainer with no default: the one that most of its examples use."""
    heads: Callable[[Network], Heads | None] = lambda _: None
    divides_pixels: bool = False
    is_copied: bool = False
    """Its users copy and edit its scripts, so the code around its weights comes before these defaults."""
    critic_sees_outputs: bool = False
    """Its Q(s, a) takes the actor's output, before that is mapped to the env's bounds."""
    may_normalise: Callable[[Network], bool] = lambda _: True
    """Whether it may have normalised observations, and saved no statistics."""
    read_network: Callable[[Shapes, Shapes], Network | None] = lambda *_: None
    """From the policy's shapes and those of the whole file, in place of `guess_network`."""
    read_config: Callable[[Values, str, str], TrainerSettings | None] = lambda *_: None
    """From a config's values, its file's name and the name of the policy's first weight."""
    read_scaler: Callable[[str, Values], ScalerRule | None] = lambda *_: None
    """From the prefix of the names of a saved mean and variance, and all the values of their file."""

    def named(self, network: Network) -> bool:
        names = f"{network.to_actions[0].weight} {network.log_deviation}"
        return bool(self.first_layer and re.search(self.first_layer, names))


def tanh_for_ppo(network: Network, shapes: Shapes) -> str:
    """The usual default: tanh for an on-policy actor-critic, and ReLU for the others."""
    return "tanh" if network.critic or "actor_logstd" in shapes else "relu"
