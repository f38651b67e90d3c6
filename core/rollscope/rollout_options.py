"""The options of every command, form and function that runs episodes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rollscope.options import Options, option
from rollscope.specs import ActionMode

Activation = Literal["relu", "tanh", "elu", "gelu", "leaky_relu", "selu", "sigmoid", "silu", "mish"]
MOST_EPISODES = 1_000_000
AUTOMATIC = "auto"
"""The reading that forgets an earlier pick."""
_LARGEST_SEED = 2**31 - 1 - MOST_EPISODES
_EVIDENCE = "from the evidence"


@dataclass(frozen=True, kw_only=True)
class ComputeOptions(Options):
    """Where episodes run, and with which of the user's modules."""

    workers: int | None = option(
        None, "processes to use, which never changes a result", low=1, high=256, usual="one for each core"
    )
    cluster: str | None = option(None, "the Dask scheduler whose workers run the episodes", metavar="ADDRESS")
    imports: tuple[str, ...] = option(
        (),
        "a module or .py file of yours that defines envs, wrappers or networks; may be several",
        flag="--import",
        metavar="MODULE",
    )


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions(Options):
    episodes: int = option(20, "episodes for each policy", low=1, high=MOST_EPISODES, step=10)
    seed: int = option(
        0, "episode i starts from reset(seed=seed + i)", high=_LARGEST_SEED, step=1, metavar="S"
    )


@dataclass(frozen=True, kw_only=True)
class RolloutOptions(EpisodeOptions):
    mode: ActionMode | None = option(
        None, "how actions are chosen", flag="choices", usual="as the trainer evaluates, mostly greedy"
    )
    epsilon: float = option(0.0, "the chance, at each step, of a uniform random action", high=1, metavar="E")
    max_steps: int | None = option(
        None,
        "cap episodes here, and mark them",
        low=1,
        high=10**9,
        label="Step cap",
        step=100,
        usual="the env's own limit",
    )


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    """The parts of a `Reading`: what bare weights leave unsaid."""

    activation: Activation | None = option(None, "between the layers of bare weights", usual=_EVIDENCE)
    squash: Literal["tanh", "linear", "beta_mean", "beta_mode"] | None = option(
        None, "of continuous outputs", usual=_EVIDENCE, label="Output squashing"
    )
    action_scale: Literal["bounds", "unscaled", "twice", "saved"] | float | None = option(
        None, "bounds, unscaled, twice, saved, or a factor on those outputs", usual=_EVIDENCE, metavar="SCALE"
    )
    outputs: Literal["logits", "values", "atoms", "atoms_first", "quantiles", "quantiles_first"] | None = (
        option(None, "what discrete outputs are", usual=_EVIDENCE, label="Discrete outputs")
    )
    norm_order: Literal["before", "after"] | None = option(
        None, "whether a norm layer comes before the activation", usual=_EVIDENCE, label="Layer or batch norm"
    )
    pixels: Literal["unit", "bytes"] | None = option(None, "unit divides them by 255", usual=_EVIDENCE)
    obs_clip: float | None = option(
        None, "where the saved scaler clips; 0 for nowhere", usual="as saved", label="Scaler's clip"
    )
    obs_epsilon: float | None = option(
        None, "the saved scaler's epsilon", usual="as saved", label="Scaler's epsilon"
    )


@dataclass(frozen=True, kw_only=True)
class Overrides(ReadingOptions):
    """What the user asked for in place of what a checkpoint's files say."""

    env: str | None = option(None, "a Gymnasium id", usual="the env that each was trained on", basic=True)
    env_kwargs: Mapping[str, Any] = option(
        {}, """the env's arguments, as in {"g": 3.7}""", label="Env arguments", basic=True, high=math.inf
    )
    statistics: str | None = option(
        None,
        "a file of normalisation statistics in place of the run's own, or 'none'",
        metavar="FILE",
        basic=True,
    )
    network: str | None = option(
        None, "your own class for bare weights, with any (arguments)", metavar="MODULE:CLASS", basic=True
    )
    reading: str | None = option(
        None,
        "how bare weights are run, such as relu,tanh,bounds; kept for their run until 'auto' is given",
        basic=True,
    )

    @property
    def describes_weights(self) -> bool:
        """Whether it says anything that only bare weights need."""
        return self.reading not in (None, AUTOMATIC) or bool(
            self.changed().keys() - {"env", "env_kwargs", "statistics", "reading"}
        )
